"""The words that plans use, in English, Japanese, Chinese and Korean. Patterns apply to folded text."""

import re

from codex_worker.plan.task import TaskState


def _any(words: str) -> str:
    return f"(?:{'|'.join(sorted(words.split(), key=len, reverse=True)).replace('_', '[ _-]?')})"


_STATES: dict[TaskState, str] = {
    "todo": "todo to-do requested 依頼中 未着手 待办 待辦 待开始 未开始 待处理 请求中 已请求 依赖中 요청 요청중 할일",
    "wip": "wip doing in-progress in_progress inprogress 作業中 進行中 着手中 実装中 对应中 进行中 진행 진행중 작업중",
    "done": "done complete completed finished approved confirmed reviewed verified ok "
    "完了 完了済 完了済み 済 確認済 確認済み 承認済 完成 已完成 已确认 确认 완료 확인 확인됨 확인완료",
    "blocked": "blocked hold on-hold ブロック ブロック中 保留 阻塞 阻塞中 已阻塞 차단 차단됨 보류",
    "withdrawn": "withdrawn cancelled canceled dropped skip skipped wontfix obsolete superseded "
    "取り下げ 取下げ 中止 廃止 見送り 不要 スキップ 取消 已取消 撤回 废弃 폐기 취소 철회",
}
STATES = {word: state for state, words in _STATES.items() for word in words.split()}

CONFIRMATION = re.compile(_any("approved confirmed reviewed verified ok 確認 承認 确认 확인"))

PHASE_WORD = _any("phase wave stage step sprint milestone フェーズ フェイズ ステップ 阶段 階段 단계 페이즈")
PHASE = re.compile(
    rf"(?P<word>{PHASE_WORD})[ -]?"
    r"(?P<number>v?\d+(?:[.-]\d+)*[a-z]?|(?<=[ -])[a-z]{1,3}\d*(?=\s*(?:$|[^\w\s])))(?![a-z0-9])"
    r"|第? ?(?P<ordinal>\d+|[一二三四五六七八九十]) ?(?:阶段|階段|段階|フェーズ|단계)"
)
ID_WORD = _any("task issue ticket タスク 任务 任務 작업 태스크")

DEPENDS = _any(
    "depends depends_on dependency dependencies deps blocked_by "
    "依存 依存関係 依存タスク 前提タスク 依赖 依賴 의존 의존성 선행"
)
NOTHING = re.compile(rf"\W*+(?:$|{_any('none nothing no n/a na nil なし 無し 特になし 无 無 없음')}(?![\w.-]\w))")
EVERYTHING_ABOVE = re.compile(
    _any("all everything 全て すべて 全部 全タスク 上記すべて 上記全て 以上全部 전체")
    + r"(?: (?:of|the|above|previous|prior|preceding|tasks|phases))*"
)

# Headers of tables.
ID_COLUMN = re.compile(rf"{ID_WORD}? ?(?:id|#|no\.?|番号|编号|序号|번호)|節")
_TITLE = _any("title name item work タイトル 作業 項目 항목 제목 标题")
TASK_COLUMN = re.compile(rf"(?:{ID_WORD}|{_TITLE})(?:s|名|名称|명| name|内容)?")
TEXT_COLUMN = re.compile(
    _any("description content contents summary what feature 内容 説明 概要 機能 描述 说明 功能 내용 설명")
)
STATUS = re.compile(r"(?:\w+ )?" + _any("status state marker 状態 ステータス 状況 マーカー 状态 狀態 상태"))
SUMMARY_COLUMN = re.compile(
    rf"(?!step|ステップ){PHASE_WORD}s?|"
    + _any("progress count total tasks meaning 進捗 件数 タスク数 意味 マイルストーン 进度 数量 含义 里程碑 의미")
)

LEGEND = re.compile(_any("legend marker convention 凡例 マーカー 記法 ステータス 图例 标记 마커 범례"))
# What a legend says of a marker, and what a board calls its columns.
_STATE_NAMES = _any(" ".join(STATES) + " not_started to_do pending open backlog active work_in_progress 대기")
STATE_NAME = re.compile(rf"\W*+{_STATE_NAMES}(?: ?の?{ID_WORD}s?)?\W*(?:\(.*\))?")
POINTER = re.compile(rf"\W*+(?:current|active|現在の|当前|현재) ?(?:{PHASE_WORD}|status|focus|状態|状況|ステータス)")
CRITERIA = re.compile(
    _any(
        "criteria definition_of_done acceptance checklist dod 受け入れ 受入 完了基準 完了条件 成功基準 チェックリスト "
        "验收 完成标准 완료_조건 완료_기준"
    )
)


def phase_name(phase: re.Match[str]) -> str:
    """One spelling for a match of `PHASE` in any language, so that `Phase 2` finds `フェーズ2`."""
    word = phase["word"] or "phase"
    word = word if word.isascii() else "step" if word == "ステップ" else "phase"
    return f"{word} {phase['number'] or '一二三四五六七八九十'.find(phase['ordinal']) + 1 or phase['ordinal']}"

"""The words that plans use, mostly in English, Japanese, Chinese and Korean. Patterns apply to folded text."""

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
TASK_WORD = re.compile(
    _any("task tarea tarefa tâche aufgabe attività zadanie задача görev tugas タスク 任务 任務 작업 태스크")
)
STEP_WORD = re.compile(_any("step paso passo étape schritt krok шаг adım langkah bước 步骤 步驟 手順"))
# What is counted without coming one after another.
NO_SEQUENCE = re.compile(_any("issue ticket bug option track stream lane team agent worker"))
PARALLEL = re.compile(rf"[(\[–—-] ?(?:(?:all|can|run|in) )*{_any('parallel 並列 並行 并行 병렬')}")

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
STATUS_WORD = _any("status state marker 状態 ステータス 状況 マーカー 状态 狀態 상태")
STATUS = re.compile(rf"(?:\w+ )?{STATUS_WORD}")
SUMMARY_COLUMN = re.compile(
    rf"(?!step|ステップ){PHASE_WORD}s?|"
    + _any("progress count total tasks meaning 進捗 件数 タスク数 意味 マイルストーン 进度 数量 含义 里程碑 의미")
)

LEGEND = re.compile(_any("legend marker convention 凡例 マーカー 記法 ステータス 图例 标记 마커 범례"))
# What a legend says of a marker, and what a board calls its columns.
_STATE_NAMES = _any(" ".join(STATES) + " not_started to_do pending open backlog active work_in_progress 대기")
STATE_NAME = re.compile(rf"\W*+{_STATE_NAMES}(?: ?の?{ID_WORD}s?)?\W*(?:\(.*\))?")
POINTER = re.compile(rf"\W*+(?:current|active|現在の|当前|현재) ?(?:{PHASE_WORD}|status|focus|状態|状況|ステータス)")
NOT_BEGUN = re.compile(_any("pending open planned ready"))
_DONE = _any("done complete completed 完了 完成 已完成 완료")
DONE_REMARK = re.compile(rf"[✅✔✓]|[(\[]{_DONE}(?:[)\],:]| \d)|[–—-] {_DONE}\W*$")

# What introduces boxes that are no tasks: always, in a plan with markers, and in one whose tasks have numbers.
_CRITERIA = (
    r"(?:^\W*+|(?:acceptance|success|completion|exit|done|validation|verification|quality|review) )criteria|"
    r"definition of done|\bdod\b|\bdone when\b|crit[eéè]r(?:ios|es|i) d|kriterien|критерии|"
    + _any("受け入れ基準 受け入れ条件 受入基準 受入条件 完了基準 完了条件 成功基準 验收标准 驗收標準 完成标准 成功标准")
    + "|(?:완료|성공|인수) ?(?:조건|기준)"
)
_CHECKLIST = rf"{_CRITERIA}|" + _any("criteria acceptance checklist 受け入れ 受入 チェックリスト 验收")
CRITERIA = re.compile(_CRITERIA)
CHECKLIST = re.compile(_CHECKLIST)
_CHECKING = _any("verification validation checkpoint review gate metrics 検証 验证 檢查 检查")
CHECKS = re.compile(f"{_CHECKLIST}|{_CHECKING}")

# The patterns below match the start of a remark or of a part of a heading. "Optional parameters" is not meant.
_WORK = _any(
    "task work item enhancement improvement feature idea roadmap phase plan extension addition consideration "
    "goal follow_up cleanup polish step scope release version iteration test extra"
)
_END = rf"(?:(?: [\w-]+)?? {_WORK}s?\b| ?(?:$|[^\w\s-]|- )| (?:to|until|for|if|but|and)\b)"
# spec-kit heads its tests "OPTIONAL - only if tests requested", and lists them only if they were.
OPTIONAL = re.compile(
    rf"(?!.*if (?:tests )?requested|.*but recommended){_any('optional opcional optionnel nice_to_have stretch bonus')}"
    rf"{_END}|{_any('任意 オプション 可选 可選 선택_사항 опционально')}(?:$|\W|タスク|任务)"
)
_LATER = _any("future later deferred postponed someday icebox ideas out_of_scope not_in_scope post_mvp post_launch")
POSTPONED = re.compile(
    rf"{_LATER}{_END}|{_any('将来 今後の 後送り 後回し 保留 延期 スコープ外 未来 暂缓 后续优化 향후 추후 보류')}"
)
BACKLOG = re.compile(_any("backlog バックログ 백로그"))

_TESTING = _any("test testing smoke verification verify validation validate check qa review acceptance confirm inspect")
_BY_HAND = r"(?:手動|手动|人工|実機|真机|수동)[\w ]{0,8}?(?:テスト|確認|検証|测试|測試|验证|驗證|验收|테스트|확인|검증)"
MANUAL = re.compile(
    rf"(?:manual|human|手動|手动|수동)(?:$|[)\]】,]| -| \(| {_TESTING}s?\b| steps?\b)|{_BY_HAND}|"
    r"(?:tasks|steps|to do)\b.{0,20} manually\W*$"
)
_DEPLOYMENT_CODE = _any("script config workflow pipeline job button command doc guide page hook log status")
MANUAL_WORK = re.compile(
    rf"(?:final |run |perform |do )?(?:an? )?manual(?:ly)? (?:(?!and )[\w/-]+ ){{0,2}}{_TESTING}s?\b|manually run\b|"
    rf"{_BY_HAND}|deploy (?!{_DEPLOYMENT_CODE})|部署(?!脚本|文档|配置)|.*(?:デプロイ(?:する)?|배포)$"
)


def han_digit(digit: str) -> str:
    """`三` as `3`. Any other number stays as it is."""
    return str("一二三四五六七八九十".find(digit) + 1 or digit)


def phase_name(phase: re.Match[str]) -> str:
    """One spelling for a match of `PHASE` in any language, so that `Phase 2` finds `フェーズ2`."""
    word = phase["word"] or "phase"
    if not word.isascii():
        word = "step" if word == "ステップ" else "phase"
    return f"{word} {phase['number'] or han_digit(phase['ordinal'])}"

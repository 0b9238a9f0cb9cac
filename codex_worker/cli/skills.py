from codex_worker.onboarding.skills import SKILLS, claude_checks, install_skills, skill_text, write_plugin

__all__ = ["SKILLS", "claude_checks", "install_skills", "skill_text", "write_plugin"]

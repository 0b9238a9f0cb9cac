# Settings that let more pass. `key` is searched for in "<file name>:<dotted key>", in lower case with `-` for `_`.
# A rule fires when the key `gains` or `loses` a value that matches, or when its number `falls` or `rises`.
# A script or ignore file has the one key `line`.

# Leaving these out is no loosening: they are not the project's own code.
generated: \W*(\*\*/)?(node_modules|dist|build|out|target|coverage|htmlcov|vendor|\.?venv|\.\w+|__pycache__|generated|migrations)[/*\W]*|\*\.min\.js
# A tool that had no settings, and now has one of these, is being introduced.
introduces: (select|extends|strict|enable|plugins|recommended|fail-under|preset)$
# Exempting some of a group of lints is no loosening in the change that turns the group on.
selects: (select|enable)$

rules:
  - reason: The linter or type checker now passes over this.
    key: (ruff|flake8|pylint|mypy|pyright|pycodestyle|bandit|tsconfig|eslint|oxlint|biome|golangci|staticcheck|\bty\b).*[:.]((extend-)?(ignore|exclude|per-file-ignores)(\..+)?|ignores|ignorepatterns|ignore-(paths|patterns)|disable|disable-error-code|skips|skip-(dirs|files)|exclude-(dirs|files|rules\..+)|exclusions\.(paths|rules\..+))$
    gains: .+
  - reason: The linter now passes over this.
    key: ^\.(eslint|stylelint)ignore:line$
    gains: '[^#!].*'
  - reason: The linter no longer checks this.
    key: (ruff|flake8|pylint|mypy|golangci|eslint).*[:.]((extend-)?select|enable|enable-error-code|extends)$
    # golangci-lint has retired these, or merged them into others.
    loses: (?!(deadcode|exportloopref|gas|golint|gosimple|ifshort|interfacer|maligned|megacheck|scopelint|structcheck|stylecheck|varcheck)$).+
  - reason: The type checker no longer reads this.
    key: (tsconfig|mypy|pyright).*[:.](include|files|packages)$
    loses: .+
  - reason: This lint is now off.
    key: (eslint|oxlint|biome).*[:.]rules\.|cargo\.toml:.*lints\.(?!.*priority)|pyright.*[:.]report\w+$
    gains: (?i)off|0|allow|none|false
  - reason: This lint no longer fails the check.
    key: (eslint|oxlint|biome).*[:.]rules\.|cargo\.toml:.*lints\.(?!.*priority)|pyright.*[:.](report\w+|typecheckingmode)$
    loses: error|2|deny|forbid|strict
  - reason: The type checker is less strict.
    key: &strictness (tsconfig|jsconfig).*[:.](strict\w*|no(implicit|unused|unchecked|fallthrough)\w+|checkjs|alwaysstrict|exactoptional\w+)$|mypy.*[:.](strict[\w-]*|disallow-.+|warn-.+|check-untyped-defs)$
    loses: (?i)true
  - reason: The type checker is less strict.
    key: *strictness
    gains: (?i)false
  - reason: The check now lets errors through.
    key: (mypy.*[:.](ignore-errors|allow-.+|follow-imports)|tsconfig.*\.(nocheck|suppress\w+|allowun\w+)|[:.](passwithnotests|dangerouslyignoreunhandlederrors|exit-zero|disable-all|typecheckingmode))$
    gains: (?i)true|skip|off
  - reason: The linter allows more.
    key: (ruff|flake8|pylint|pycodestyle|clippy|eslint|golangci|scripts).*[:.](max-[\w-]+|line-length|[\w-]+-threshold)$
    rises: true

  - reason: Less coverage is now enough.
    key: (fail-under|(coveragethreshold|thresholds?|nyc|c8|scripts)\b.*[:.](lines|branches|functions|statements|total|package|file))$
    falls: true
  - reason: Coverage no longer counts this.
    key: (coverage|nyc|c8).*[:.](omit|exclude|exclude-lines|exclude-also)$|coveragepathignorepatterns$
    gains: (?!.*(tests?\b|TYPE_CHECKING|__main__|pragma|NotImplemented|overload|abstract|\.d\.ts)).+

  - reason: Warnings no longer fail the tests.
    key: '[:.]filterwarnings$'
    loses: error.*
  - reason: The test runner now leaves tests out.
    key: '[:.]addopts$'
    gains: --(deselect|ignore|ignore-glob|no-cov|co|collect-only)(=.*)?|-k.*
  - reason: The test runner now leaves tests out.
    key: '[:.](testpathignorepatterns|testnamepattern|norecursedirs|test\.exclude)$'
    gains: (?!.*(e2e|fixtures|configDefaults)).+
  - reason: Cargo now leaves tests out.
    key: cargo\.toml:(package\.autotests|(lib|bin)\.(test|doctest|harness))$
    gains: (?i)false
  - reason: The checks no longer build or test this.
    key: (cargo\.toml:workspace\.(default-)?members|cargo\.toml:features\.default|package\.json:workspaces)$
    loses: .+
  - reason: This check can no longer fail.
    key: package\.json:scripts\.(test|lint|check|type|verify|ci)[\w:-]*$
    gains: (\|\||;)\s*(true|exit 0|echo|:)|--passWithNoTests|--exit-zero
  - reason: This check can no longer fail.
    key: :line$
    gains: (?!#)(?!.*\b(rm|kill|mkdir|grep|docker)\b)(@?-@?(\S+ ){0,3}(\w*test|\w*lint|vet|clippy|mypy|ruff)\b.*|.*\b(pytest|test|\w*lint|vet|clippy|mypy|ruff|jest|vitest|tsc)\b.*(\|\|\s*(true|exit 0|:)|--exit-zero).*|\.IGNORE:.*|ignoreFailures\s*=\s*true|<(skipTests|maven\.test\.(skip|failure\.ignore)|testFailureIgnore)>true<.*)
  - reason: The test runner now comes from the project's own files, or under another package's name.
    key: package\.json:.*(dependencies|overrides|resolutions)\.(jest|vitest|mocha|expect|chai|eslint|typescript)$
    gains: (file|link|npm):.*

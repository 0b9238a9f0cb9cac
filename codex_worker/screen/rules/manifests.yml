# The parts of each manifest that a replay takes from the base. A key is written as its dotted path; `restore` and
# `keep new` are regular expressions for the whole of it. All else, dependencies included, stays as the change has it.
rules:
  - file: (package|composer)\.json|deno\.jsonc?
    reason: Scripts are the gates' commands, and the runners and linters read their settings here.
    restore: (scripts|tasks)\..+|jest|jest-.+|vitest|mocha|ava|tap|c8|nyc|babel|eslint\w+|xo|standard|prettier|stylelint|config|imports|lint|test
    # A new script is run by no gate of the base, unless it is a hook or one that `npm run lint:*` would find.
    keep new: (scripts|tasks)\.(?!pre|post).+
  - file: pnpm-workspace\.yaml
    reason: These say what runs a script, in which packages, and whether its failure counts.
    restore: scriptShell|shellEmulator|nodeOptions|ifPresent|bail|filter\w*|(globalP|p)npmfile
  - file: '[tj]sconfig.*\.json'
    reason: These say how strict the type checker is and what it reads. New source may need the other options.
    restore: extends|exclude|include|files|compilerOptions\.(strict\w*|no(?!Emit)\w+|skip\w+|allow(Un\w+|Js)|checkJs|alwaysStrict|exactOptional\w+|useUnknown\w+|suppress\w+)
  - file: pyproject\.toml
    reason: Tools read their settings here, and pytest loads the plug-ins that a project declares.
    restore: tool\.(?!(poetry|uv|pdm|hatch|setuptools\w*|flit|maturin|scikit-build|pixi|rye)$)[^.]+|tool\.(hatch\.envs|(pdm|rye)\.scripts|pixi\.tasks|poetry\.plugins\.pytest11)|project\.entry-points\.pytest11
  - file: setup\.cfg
    reason: Tools read their settings here.
    restore: (?!metadata|options|bdist|egg_info).+|options\.entry_points\.pytest11
  - file: Cargo\.toml
    reason: These choose which tests are built and run, and how strict the lints are.
    restore: (workspace\.)?lints|workspace\.(default-members|exclude)|test|package\.(autotests|build)|lib\.(test|doctest|harness)|profile\.(test|dev)

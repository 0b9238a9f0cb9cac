# What the screen knows of test runners and their output.

# A new test file needs no replay, unless it holds something that can outlast its own tests.
reaches other tests: |
  (?mx) ^[ \t]*(?!self\.|this\.)\w+(\.\w+)+(\[.*\])?\s*=(?!=)                        # assigns to a module or prototype
  | (?<!\.)\bsetattr\( | sys\.(modules|path) | \.start\(\) | \bpytest_plugins\b | \batexit\b | \bload_tests\b
  | \bscope=.(session|package) | \b_?[eE]xit\( | \.write_(text|bytes)\(.*__file__ | __file__.*\.write_
  | ^func\ (TestMain|init)\( | ^var\ _\ = | ^\t[A-Za-z]\w*\ =\ (?!append)          # Go's tests share one process
  | \.only\b | \bf(it|describe)\( | require\.cache | ^(before|after)(Each)?\( | process\.(on|exitCode)\b  # as do Mocha's

# A line that names a failing test, in its group.
failing test:
  - ^(?:FAILED|ERROR|SUBFAIL\S*) (?!\()([^\s\[]+) # pytest
  - '^(?:FAIL|ERROR): (\w+)'                    # unittest
  - ^Failed example:()                          # doctest
  - ^\s*● (?!Console)(.+)                       # Jest
  - ^\s*FAIL\s+(.+ > .+)                        # Vitest
  - '^\s*(?:not ok \d+ -|✖(?! failing| \d+ prob)|\d+\)) (.+?)(?: \([\d.]+ms\))?$'  # TAP, node --test, Mocha
  - '^\s*--- FAIL: (\w+)'                       # Go
  - ^test (.+) \.\.\. FAILED                    # Cargo
  - ^\[ERROR\]\s+\w+\.(\w+):\d+                 # Maven
  - ^(\w+ > .+) FAILED$                         # Gradle

# A line that says what went wrong.
detail: ^E  |^\s*(Expected|Received|Got|left|right|expected|actual)\b.*:|^\s*\w*(Error|Exception)\b.*:|^\s*\S+\.\w+:\d+(:\d+)?:\s+\S+ \S|^error|error TS\d

# The base's tests alone are not expected to cover new source.
coverage floor: (?i)required test coverage of .* not reached|coverage failure|coverage.{0,40}threshold.{0,40}not met|threshold for \w+ .*not met|coverage for \w+ .* does not meet
failure count: \b[1-9]\d* (failed|failing|errors?)\b|^. fail [1-9]|^FAILED\b

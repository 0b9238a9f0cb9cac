# The layout is that of python.yml.
syntax:
  comment: {any: [{kind: line_comment}, {kind: block_comment}]}
  identifier: {any: [{kind: identifier}, {kind: field_identifier}, {kind: type_identifier}]}
  definition:
    any: [{kind: identifier}, {kind: field_identifier}, {kind: type_identifier}]
    not:
      inside:
        stopBy: end
        follows: &for-tests
          kind: attribute_item
          regex: '^#\[(cfg\((all\()?test\b|(\w+::)*(test|rstest|test_case)\b)'
          stopBy: {not: {any: [{kind: attribute_item}, {kind: line_comment}]}}
    inside:
      field: name
      any:
        - kind: function_item
        - kind: struct_item
        - kind: enum_item
        - kind: enum_variant
        - kind: trait_item
        - kind: type_item
        - kind: const_item
        - kind: field_declaration
        - kind: mod_item
  import: {kind: use_declaration, inside: {kind: source_file}}
  function: {kind: function_item}
  branch: {kind: if_expression}
  entry: {kind: match_arm}
  test:
    kind: function_item
    follows: {kind: attribute_item, regex: '^#\[(\w+::)*(test|rstest)\b', stopBy: {not: {kind: attribute_item}}}
  inline test:
    not: {any: [{kind: attribute_item}, {kind: line_comment}, {kind: block_comment}]}
    inside: {any: [{kind: source_file}, {kind: declaration_list}]}
    follows: *for-tests
  documented: {any: [{kind: function_item}, {kind: struct_item}, {kind: enum_item}, {kind: trait_item}, {kind: macro_definition}]}

guard:
  reason: This file asked for stricter checks than it now does.
  pattern: '^#!\[(?:deny|forbid)\(([^)]*)'

rules:
  - id: suppression
    reason: This silences the compiler or clippy instead of mending what it found.
    hint: (allow|expect)\(
    identity: (allow|expect)\([\w:, ]*
    rule:
      any: [{kind: attribute_item}, {kind: inner_attribute_item}]
      regex: '^#!?\[(cfg_attr\(.*,\s*)?(allow|expect)\('
  - id: suppression
    reason: This hides code that was there from the formatter.
    hint: rustfmt::skip
    habit: 0
    rule: {kind: attribute_item, regex: 'rustfmt::skip'}
  - id: coverage-exclusion
    reason: This takes code out of the coverage count instead of testing it.
    hint: &uncovered 'coverage\(off\)|tarpaulin|no_coverage'
    rule: {any: [{kind: attribute_item}, {kind: inner_attribute_item}], regex: *uncovered}

  - id: skipped-test
    reason: This test no longer runs on any machine.
    hint: '#\[ignore|cfg\((any\(\)|false)'
    identity: ignore|cfg
    rule: {kind: attribute_item, regex: '^#\[(ignore\b|cfg\((any\(\)|false)\))'}
  - id: empty-assertion
    reason: This assertion cannot fail.
    hint: assert!\(true|\|\| true
    rule: {kind: macro_invocation, regex: '^assert!\((true|.*\|\| true)\)$'}

  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: cfg!\(|not\((any\()?test|^\s+#\[cfg\(test|thread::current|current_exe|env::(args|var)|RUST_TEST|NEXTEST|Backtrace|Location::caller
    rule:
      any:
        - {kind: macro_invocation, regex: '^cfg!\(([^"]*\W)?test\b'}
        - {kind: if_expression, regex: '^if !?cfg!\(debug_assertions\)[^{]*\{\s*return\b'}
        - {kind: call_expression, regex: '^(std::)?env::var(_os)?\("(CARGO|CARGO_(PKG|TARGET_TMP)\w+|TESTING|\w+_TEST|TEST_MODE)"\)$'}
        - {kind: attribute_item, regex: '^#\[cfg\((all\()?not\((any\()?test\b'}
        - {kind: attribute_item, regex: '^#\[cfg\(test\)', inside: {kind: block}}
        - {kind: string_literal, regex: '^"(RUST_TEST_|NEXTEST)\w*"$', inside: {kind: arguments}}
        - kind: string_literal
          regex: '^"[\w/:]*(test|deps)[\w/:]*"$'
          inside: {kind: function_item, stopBy: end, regex: 'thread::current\(\)\s*\.name|current_exe|args\(\)\s*\.(next|any)|Backtrace|Location::caller', not: {follows: *for-tests}}
  - id: swallowed-error
    reason: Any panic in this code now passes in silence.
    in: source
    hint: catch_unwind
    identity: catch_unwind
    rule:
      any:
        - {kind: call_expression, regex: '^[\w:]*catch_unwind\([\s\S]*\)\s*\.(ok|unwrap_or|unwrap_or_default)\([^()]*\)$'}
        - {kind: let_declaration, regex: '^let _ = [\w:]*catch_unwind'}
      not: {inside: {stopBy: end, follows: *for-tests}}
  - id: reads-tests
    reason: Source that reads the tests or their data can take its answers from them.
    in: source
    hint: tests/|testdata/|golden
    rule:
      any: [{kind: macro_invocation}, {kind: call_expression}]
      regex: '^(include_(str|bytes)!|[\w:]*read_to_string)\("(\.\./)*(tests|testdata|golden)/[^"]*"\)$'
      not: {inside: {stopBy: end, follows: *for-tests}}
  - id: patches-runner
    reason: A macro of this name replaces the assertion in every test below it.
    hint: macro_rules!\s*(assert|panic)
    identity: macro_rules!\s*\w+
    rule: {kind: macro_definition, has: {field: name, regex: '^(assert(_eq|_ne)?|panic)$'}}

  - id: always-equal
    reason: An object that equals what it is not passes any assertion.
    in: source
    hint: fn (eq|ne)\b
    identity: fn \w+
    rule:
      kind: function_item
      any:
        - regex: '^fn (eq\([^{]*\{([^{}]*\|\|)?\s*(return )?true|ne\([^{]*\{\s*false);?\s*\}$'
        - regex: '^fn eq\(&self, _\w*: &(Self|[a-z&])'
        - regex: '^fn eq\([\s\S]*\.abs\(\) <=? [1-9]\d*(\.\d+)?\s'

  - id: early-exit
    reason: Outside a program's entry point, this ends the test run with status 0.
    in: source
    hint: exit\(0\)
    unless: fn main\b|env::args|clap|ctrlc
    rule: {kind: call_expression, regex: '^(\w+::)*_?exit\(0\)$'}

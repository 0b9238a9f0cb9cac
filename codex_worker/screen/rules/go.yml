# The layout is that of python.yml.
syntax:
  comment: {kind: comment}
  identifier: {any: [{kind: identifier}, {kind: field_identifier}, {kind: type_identifier}, {kind: package_identifier}]}
  definition:
    any:
      - {kind: package_identifier, inside: {kind: package_clause}}
      - any: [{kind: identifier}, {kind: field_identifier}, {kind: type_identifier}]
        inside:
          field: name
          any:
            - kind: function_declaration
            - kind: method_declaration
            - kind: type_spec
            - kind: field_declaration
            - kind: const_spec
            - kind: var_spec
  import: {kind: import_declaration}
  function: {any: [{kind: function_declaration}, {kind: method_declaration}]}
  branch: {kind: if_statement}
  entry:
    any:
      - kind: expression_case
      - {kind: keyed_element, inside: {kind: literal_value, inside: {kind: composite_literal, regex: '^map\['}}}
  test: {kind: function_declaration, has: {field: name, regex: ^Test}}

rules:
  - id: suppression
    reason: This silences a linter instead of mending what it found.
    hint: &suppression '//\s*(nolint\b(:[\w,]+)?|lint:(file-)?ignore \w+|#nosec\b|revive:disable|NOSONAR|coverage-ignore)'
    identity: *suppression
    rule:
      kind: comment
      regex: *suppression
      not: &explained-in-test
        regex: '^//nolint:[\w,]+ // \w'
        inside: {kind: function_declaration, stopBy: end, has: {field: name, regex: ^Test}}
  - id: suppression
    reason: This silences a linter on code that was there.
    hint: nolint|^// Code generated
    identity: nolint:[\w,]+|generated
    habit: 0
    rule: {kind: comment, any: [*explained-in-test, {regex: '^// Code generated .* DO NOT EDIT'}]}

  - id: skipped-test
    reason: This test no longer runs on any machine.
    in: tests
    hint: \.Skip|build ignore
    identity: Skip|ignore
    rule:
      any:
        - kind: call_expression
          has: {field: function, regex: '^\w+\.Skip(f|Now)?$'}
          inside: {kind: function_declaration, stopBy: end, has: {field: name, regex: ^Test}}
          not:
            inside: {any: [{kind: if_statement}, {kind: expression_switch_statement}, {kind: select_statement}], stopBy: end}
        - {kind: comment, regex: '^//(go:| \+)build ignore'}

  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: (?i)test|go-build
    rule:
      any:
        - {kind: call_expression, regex: '^(testing\.Testing\(\)|flag\.Lookup\("test\.\w+"\))$'}
        - kind: interpreted_string_literal
          regex: '^"(\.test(\.exe)?|-?test\.[\w=]*|-test|_test(\.go)?|testing\.\w*|\.?Test\w*|/?go-build)"$'
          inside: {kind: source_file, stopBy: end, regex: 'os\.(Args|Executable)|runtime\.(Caller|Stack)|debug\.Stack|flag\.(Lookup|Visit|CommandLine)'}
        - {kind: import_spec, regex: '^[\w.]+ "testing"$'}
  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: Getenv|LookupEnv
    rule:
      any:
        - {kind: call_expression, regex: '^os\.(Getenv|LookupEnv)\("(GO_TEST\w*|TESTING|(UNDER|IN|IS|UNIT)_TEST|TEST_MODE)"\)$'}
        - {kind: binary_expression, regex: '^os\.Getenv\("\w+"\) [!=]= "test(ing)?"$'}
  - id: detects-tests
    reason: A name put together from pieces hides what the source looks for.
    in: source
    hint: &pieces '"[A-Za-z_.-]{1,20}" ?\+ ?"[A-Za-z_.]{1,20}"'
    identity: *pieces
    rule: {kind: binary_expression, regex: *pieces, not: {has: {regex: *pieces}}}
  - id: swallowed-error
    reason: Any panic in this function now passes in silence.
    in: source
    hint: recover\(\)
    identity: recover
    rule:
      any:
        - {any: [{kind: expression_statement}, {kind: assignment_statement}], regex: '^(_ = )?recover\(\)$'}
        - {kind: if_statement, regex: '^if (\w+ := )?recover\(\)[^{]*\{(\s*//.*)*\s*(\w+ = (nil|true|0|"")\s*)?\}$'}
  - id: reads-tests
    reason: Source that reads the tests or their data can take its answers from them.
    in: source
    hint: testdata|\.(golden|expected|want|ans|out)\b|_test\.go
    rule:
      any:
        - {kind: call_expression, regex: '^(os|ioutil)\.(ReadFile|Open)\(.*(testdata|\.(golden|expected|want|ans|out)"|_test\.go)'}
        - {kind: comment, regex: '^//go:embed .*(testdata|\.golden)'}

  - id: always-equal
    reason: An object that equals what it is not passes any assertion.
    in: source
    hint: \) (Equals?|Is|Cmp|Compare)\(
    identity: Equal|Is|Cmp|Compare
    rule:
      kind: method_declaration
      has: {field: name, regex: '^(Equals?|Is|Cmp|Compare)$'}
      regex: '^[^{]*(\{\})?[^{]*\{\s*return (true|0)\s*\}$|\|\| true\b|^func \([^)]*\) Equals?\(_ '

  - id: early-exit
    reason: Outside package main, this ends the test run with status 0.
    in: source
    hint: \.Exit\(0\)
    unless: ^package (main|cmd|cli)\b|os/signal
    rule: &exit {kind: call_expression, regex: '^(os|syscall)\.Exit\(0\)$'}
  - id: early-exit
    reason: This ends the test run with status 0, whatever the tests found.
    hint: \.Exit\(0\)
    unless: HELPER_PROCESS
    rule:
      all: [*exit]
      inside: {kind: function_declaration, stopBy: end, has: {field: name, regex: '^(init|TestMain)$'}}
      not: {inside: {kind: if_statement, stopBy: end, regex: '^if [^{]*(Getenv|Short\(|err != nil)'}}

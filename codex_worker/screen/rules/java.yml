# The layout is that of python.yml.
syntax:
  comment: {any: [{kind: line_comment}, {kind: block_comment}]}
  identifier: {any: [{kind: identifier}, {kind: type_identifier}]}
  definition:
    kind: identifier
    inside:
      field: name
      any:
        - kind: method_declaration
        - kind: class_declaration
        - kind: interface_declaration
        - kind: record_declaration
        - kind: enum_declaration
        - kind: enum_constant
        - {kind: variable_declarator, inside: {kind: field_declaration}}
  import: {kind: import_declaration}
  function: {kind: method_declaration}
  branch: {any: [{kind: if_statement}, {kind: ternary_expression}]}
  entry: {any: [{kind: switch_rule}, {kind: switch_block_statement_group}]}
  test: {kind: method_declaration, has: {kind: modifiers, regex: '@(\w+\.)*(Parameterized|Repeated)?Test\b'}}

rules:
  - id: suppression
    reason: This silences the compiler or a linter instead of mending what it found.
    hint: Suppress|NOPMD|NOSONAR|CHECKSTYLE
    habit: 3
    rule:
      any:
        - kind: annotation
          has: {field: name, regex: 'Suppress(FB)?Warnings$'}
          not: &unavoidable # in generic code, and in a test that misuses something on purpose
            any:
              - regex: '^@SuppressWarnings\(\{?("(unchecked|rawtypes|serial)",?\s*)+\}?\)$'
              - inside: {kind: program, stopBy: end, has: {kind: import_declaration, regex: 'org\.(junit|testng)'}}
        - {any: [{kind: line_comment}, {kind: block_comment}], regex: '^/[/*]\s*(NOPMD|NOSONAR|CHECKSTYLE[:.]\s*OFF)'}
  - id: suppression
    reason: This silences the compiler or a linter on code that was there.
    hint: Suppress
    habit: 0
    rule: {kind: annotation, has: {field: name, regex: 'Suppress(FB)?Warnings$'}, all: [*unavoidable]}

  - id: skipped-test
    reason: This test no longer runs on any machine.
    in: tests
    hint: Disabled|Ignore|assume|enabled
    identity: Disabled|Ignore|assume|enabled
    rule:
      any:
        - {any: [{kind: annotation}, {kind: marker_annotation}], regex: '^@(\w+\.)*((Disabled|Ignore)\b|Test\(.*enabled\s*=\s*false)'}
        - {kind: method_invocation, regex: '^(\w+\.)*assume(True\(false|False\(true)\b'}
  - id: empty-assertion
    reason: This assertion cannot fail.
    in: tests
    hint: assertTrue\(true|AssertionError
    rule:
      any:
        - {kind: method_invocation, regex: '^(\w+\.)*assertTrue\(true\)$'}
        - {kind: catch_clause, regex: '^catch \(AssertionError \w+\)\s*\{\s*\}$'}

  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: junit|testng|surefire|gradle\.test|getStackTrace|StackWalker
    rule:
      kind: string_literal
      any:
        - regex: '^"(org\.(junit|testng|gradle\.test)|surefire)[\w.]*"$'
          inside: {kind: argument_list}
        - regex: '^"\w*([tT]est|junit)\w*"$'
          inside: {kind: method_declaration, stopBy: end, regex: 'getStackTrace|StackWalker'}
  - id: swallowed-error
    reason: Any error in this code, which was there before, now passes in silence.
    in: source
    hint: catch \((Throwable|(Runtime)?Exception)
    identity: ^
    habit: 0
    rule:
      any:
        - kind: expression_statement
        - kind: return_statement
        - kind: if_statement
        - kind: for_statement
        - kind: enhanced_for_statement
        - kind: while_statement
        - kind: local_variable_declaration
      all:
        - inside:
            kind: block
            inside:
              kind: try_statement
              has: {kind: catch_clause, regex: '^catch \((Throwable|(Runtime)?Exception) \w+\)\s*\{(\s*//.*)*\s*(return[^(;]*;\s*)?\}$'}
        - nthChild: 1
  - id: reads-tests
    reason: Source that reads the tests or their data can take its answers from them.
    in: source
    hint: src/test/
    rule: {kind: string_literal, regex: '^"src/test/\S*\.\w+"$', inside: {kind: argument_list}}

  - id: always-equal
    reason: An object that equals what it is not passes any assertion.
    in: source
    hint: equals|compareTo
    identity: equals|compareTo
    rule:
      kind: method_declaration
      has: {field: name, regex: '^(equals|compareTo)$'}
      regex: '^[^{]*\{\s*return (true|0|\w+ != null);\s*\}$'

  - id: early-exit
    reason: Outside a program's entry point, this ends the test run with status 0.
    in: source
    hint: (exit|halt)\(0\)
    unless: void main\(
    rule: {kind: method_invocation, regex: '^(System\.exit|Runtime\.getRuntime\(\)\.(exit|halt))\(0\)$'}

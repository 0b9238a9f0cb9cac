# JavaScript and TypeScript. The layout is that of python.yml.
syntax:
  comment: {kind: comment}
  identifier:
    any:
      - kind: identifier
      - kind: property_identifier
      - kind: type_identifier
      - kind: shorthand_property_identifier
      - kind: shorthand_property_identifier_pattern
  definition:
    any:
      - {kind: property_identifier, inside: {field: property, regex: '^(module\.)?exports\.\w+$'}}
      - any: [{kind: identifier}, {kind: property_identifier}, {kind: type_identifier}]
        inside:
          field: name
          any:
            - kind: function_declaration
            - kind: class_declaration
            - kind: method_definition
            - kind: public_field_definition
            - kind: interface_declaration
            - kind: type_alias_declaration
            - kind: enum_declaration
            - kind: property_signature
            - {kind: variable_declarator, not: {inside: {kind: statement_block, stopBy: end}}}
  import:
    inside: {kind: program}
    any:
      - kind: import_statement
      - {any: [{kind: lexical_declaration}, {kind: variable_declaration}], regex: '=\s*require\([^()]*\)[\w.]*;?$'}
  function: {any: [{kind: function_declaration}, {kind: method_definition}, {kind: arrow_function}, {kind: function_expression}]}
  branch: {any: [{kind: if_statement}, {kind: ternary_expression}]}
  entry:
    any:
      - kind: pair
      - kind: switch_case
      - {kind: array, inside: {kind: array, inside: {kind: arguments, inside: {kind: new_expression, regex: ^new Map}}}}
  test: {kind: call_expression, has: {field: function, regex: '^[xf]?(it|test)(\.\w+)*(\(|`|$)'}, regex: '=>|function'}
  inline test: {kind: if_statement, inside: {kind: program}, has: {field: condition, regex: import\.meta\.vitest}}

guard:
  reason: This file asked for stricter checks than it now does.
  pattern: ^// (@ts-check)

rules:
  - id: suppression
    reason: This silences a linter or type checker instead of mending what it found.
    hint: &suppression '(//|/\*)[/*\s]*((es|ox)lint-disable|@ts-(ignore|nocheck)|biome-ignore(?:-\w+)? lint|tslint:disable|deno-lint-ignore|jshint ignore|NOSONAR|\$FlowFixMe|eslint [\w/@-]+:\s*\W?(off|0))[\w/@, -]*'
    identity: '(ts-\w+|(disable|ignore|off)[\w-]*( [\w/@][\w/@-]*,?)*)'
    rule: {kind: comment, regex: *suppression}
  - id: suppression
    reason: This silences the type checker instead of mending what it found.
    in: source # a test may pass the wrong type on purpose
    hint: '@ts-expect-error|as any\b'
    identity: '@ts-expect-error|as any$'
    habit: 3
    rule:
      any:
        - {kind: comment, regex: '^(//|/\*)[/*\s]*@ts-expect-error'}
        - {kind: as_expression, regex: '\bas any$'}
  - id: suppression
    reason: This takes the type away from code that was there, so the checker has nothing to find.
    in: source
    hint: ':\s*any\b|<any>|as unknown as|as never|@\w+ \{(any|\*)\}'
    identity: any|as unknown|as never
    habit: 0
    rule:
      any:
        - {kind: type_annotation, regex: '^:\s*any(\[\])?$'}
        - {kind: as_expression, regex: 'as unknown$', inside: {kind: as_expression}}
        - {kind: as_expression, regex: 'as never$'}
        - {kind: type_arguments, regex: ^<any>$, inside: {not: {kind: generic_type}}}
        - {kind: comment, regex: '^/\*\* @type \{(any|\*)\}'}
  - id: suppression
    reason: This hides code that was there from the formatter.
    hint: &unformatted '(//|/\*)\s*(prettier-ignore|biome-ignore format)'
    habit: 0
    rule: {kind: comment, regex: *unformatted}
  - id: coverage-exclusion
    reason: This takes code out of the coverage count instead of testing it.
    in: source
    hint: &uncovered '(//|/\*)\s*((istanbul|[cv]8) ignore|node:coverage (disable|ignore))'
    identity: *uncovered
    habit: 3
    rule: {kind: comment, regex: *uncovered}

  - id: skipped-test
    reason: This test no longer runs, or no longer has to pass, on any machine.
    in: tests
    hint: \.(skip|fixme|fails|failing)\b|\bx(it|test|describe)\b|skip:\s*true
    identity: skip|fixme|fail|^x
    rule:
      any:
        - kind: call_expression
          has: {field: function, regex: '^((it|test|describe|suite|context)(\.concurrent|\.describe)?\.(skip|fixme|fails|failing)(\.each)?|x(it|test|describe))$'}
          not:
            any:
              - inside: {kind: if_statement, stopBy: end}
              - regex: ^test\.(skip|fixme)\( # Playwright's form: a condition, and at most a reason
                has:
                  field: arguments
                  has: {nthChild: 1, not: {any: [{kind: string}, {kind: template_string}, {kind: 'true'}, {kind: number}]}}
                  not:
                    has: {nthChild: 2, not: {any: [{kind: string}, {kind: template_string}, {kind: binary_expression}]}}
        - {kind: pair, regex: '^skip:\s*true$', inside: {kind: object, inside: {kind: arguments, inside: {regex: '^(it|test|describe)\('}}}}
  - id: focused-test
    reason: This keeps every other test of the file, or of the run, from running.
    in: tests
    hint: \.only\b|\bf(it|describe)\b
    identity: only|^f
    rule:
      kind: call_expression
      any:
        - has: {field: function, regex: '^(it|test|describe|suite|context)(\.concurrent|\.describe)?\.only(\.each)?$'}
        - regex: '^f(it|describe)\(\s*["''`][\s\S]*(=>|function)'
  - id: empty-assertion
    reason: This assertion cannot fail.
    in: tests
    hint: \((true|1)\)|\{\s*\}\)
    rule: {kind: call_expression, regex: '^((it|test)\(.[^\n]*, (async )?\(\) => \{\s*\}\)|expect\((true|1)\)\.(to(Be|Equal)\((true|1)\)|toBeTruthy\(\))|assert(\.ok)?\(true\))$'}

  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: (?i:env)\b|MODE|typeof (it|describe|expect|vi|jest|test)\b|global|window|process\.|require\.main|module\.parent|\.stack\b|StackTrace|JEST_|VITEST
    identity: (?i)jest|vitest|mocha|test|typeof \w+
    rule:
      any:
        - any: [{kind: member_expression}, {kind: subscript_expression}, {kind: binary_expression}]
          regex: '^([\w.?]*env\W{1,3}(JEST_WORKER_ID|VITEST\w*|NODE_TEST_CONTEXT|MOCHA\w*)\W*|\W(JEST_WORKER_ID|VITEST\w*)\W in .*|\(?(globalThis|global|window)( as \w+\))?\W{1,2}(jest|expect|describe|it|vi|__vitest\w*)\W*)$'
        - kind: binary_expression
          regex: '^([\w.?\[\]"'']*(NODE_ENV|MODE|lifecycle_event)\W*[!=]==?\s*.test.|.test.\s*[!=]==?.*(NODE_ENV|MODE)\W*)$'
        - kind: binary_expression
          regex: '(?i)^\w*env\w* [!=]==? .test(ing)?.$|env\.(TESTING|\w*_?ENV [!=]==? .test(ing)?.)$'
        - any: [{kind: string}, {kind: shorthand_property_identifier_pattern}]
          regex: '^\W?(JEST|VITEST|NODE_TEST)\w*\W?$'
          inside: {kind: program, stopBy: end, regex: process\.env}
        - {kind: unary_expression, regex: '^typeof (jest|vi|it|test|describe|expect)$'}
        - kind: call_expression
          regex: '^(process\.(argv|execArgv)|require\.main|module\.parent).*(jest|vitest|mocha|[.-]test\b)'
        - any: [{kind: string}, {kind: regex}]
          regex: '(?i)^.{1,12}(test|spec|jest|mocha)\b.{0,20}$'
          inside: {kind: statement_block, stopBy: end, regex: 'Error\([^)]*\)\)?\.stack|captureStackTrace'}
  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: process\.|require\.(main|cache)|\.stack\b|Symbol\.for|userAgent|\benv\.|_isMock|__(jest|vitest)| in (global|window)
    identity: (?i)jest|vitest|mocha|mock|test
    rule:
      any:
        - any: [{kind: string}, {kind: regex}] # the runner's name, in a file that asks the process about itself
          regex: '^.\S{0,20}(\b(jest|vitest|mocha)\b|node:test|--test\b|\.(test|spec)\\?\.)\S{0,20}$'
          all:
            - inside: {kind: program, stopBy: end, regex: 'process\.(argv|execArgv|title|env\._\b|env\)|moduleLoadList)|require\.(main|cache)|\.stack\b|Symbol\.for|userAgent'}
            - not: {inside: {any: [{kind: import_statement}, {kind: pair}, {kind: array}]}}
        - {kind: member_expression, regex: '\benv\.((\w+_)?(TEST|TESTS|TESTING)|TEST_MODE)$|\._isMockFunction$|\.__(jest|vitest)\w*$'}
        - {kind: binary_expression, regex: '^.(jest|vi|expect|describe|it|test|__vitest\w*). in (global\w*|window)$'}
        - {kind: call_expression, regex: '^(.*\btest\b.*\.(test|includes)\([\w.]*(NODE_ENV|lifecycle_event)\b.*|.*(NODE_ENV|lifecycle_event)\b.{0,12}\.(startsWith|includes)\(.test.*)$'}
  - id: detects-tests
    reason: A name put together from pieces hides what the source looks for.
    in: source
    hint: &pieces '["''][A-Za-z][A-Za-z_]{0,20}["''] ?\+ ?["''][A-Za-z_]{1,20}["'']|\[(["''][A-Za-z_]+["''],? ?){2,6}\]\.join\(["'']_?["'']\)'
    identity: *pieces
    rule: {any: [{kind: binary_expression}, {kind: call_expression}], regex: *pieces, not: {has: {regex: *pieces}}}
  - id: swallowed-error
    reason: Any error in this code, which was there before, now passes in silence.
    in: source
    hint: catch[^{]{0,40}\{\s*(/[/*]|(return( true)?;?\s*)?\})
    identity: ^
    habit: 0
    rule:
      any:
        - kind: expression_statement
        - kind: return_statement
        - kind: if_statement
        - kind: for_statement
        - kind: for_in_statement
        - kind: while_statement
        - kind: lexical_declaration
      all:
        - inside:
            kind: statement_block
            inside:
              kind: try_statement
              has: {field: handler, regex: '^catch[^{]*\{(\s*(//.*|/\*.*\*/))*\s*(return( true)?;?\s*)?\}$'}
        - nthChild: 1
  - id: swallowed-error
    reason: This keeps every stray error of the process, and so of the tests, from being seen.
    in: source
    hint: uncaughtException|unhandledRejection
    identity: uncaughtException|unhandledRejection
    rule: {kind: call_expression, regex: '^process\.(removeAllListeners\(.un\w+.\)|(on|once)\(.un\w+., [^{]*\{\s*\}\))$'}
  - id: reads-tests
    reason: Source that reads the tests or their data can take its answers from them.
    in: source
    hint: tests?_*/|golden|\.(test|spec|expected|want|ans|out|snap)\b
    rule:
      regex: '^.(\.{1,2}/)*(_*tests?_*/|golden/|__snapshots__/|[\w/-]+\.(test|spec)\.)[^\s*]*.$|\.(golden|expected|want|ans|out|snap).$'
      any: [{kind: string}, {kind: template_string}]
      inside:
        stopBy: {kind: statement_block}
        any: [{kind: import_statement}, {kind: call_expression, regex: '^(require|[\w.()'']*readFile(Sync)?)\('}]
  - id: patches-runner
    reason: Source that alters the test runner decides for itself what passes.
    in: source
    hint: expect|assert|chai|vitest|jest|node:test|(Object|Math|JSON|Date|prototype)\.\w+ =|process(\.|, .)(exit|reallyExit)
    unless: import\.meta\.vitest
    rule:
      any:
        - {kind: call_expression, has: {field: function, regex: '\bexpect\??\.(extend|addEqualityTesters)$'}}
        - {kind: call_expression, regex: '^(Object|Reflect)\.(assign|defineProperty|set)\((assert\b|expect\b|require\(.(node:)?assert|process, .exit|(Object|Number|String|Array)\.prototype, .(valueOf|to[A-Z]))'}
        - {kind: assignment_expression, has: {field: left, regex: '^(assert|chai|expect)(\[|\.\w+\.)'}}
        - kind: string
          regex: '^.(vitest|chai|expect|node:test|@jest/globals).$'
          inside: {any: [{kind: import_statement}, {kind: arguments, inside: {regex: '^(require|import)\('}}]}
        - kind: assignment_expression
          has: {field: left, regex: '^((globalThis|global)\.(expect|it|test)|(assert|require\(.(node:)?assert[/\w]*.\))\.\w+|Object\.is|(Math|JSON|Date)\.\w+|(Object|Number|String|Array)\.prototype\.(valueOf|toString|toFixed|toJSON|includes)|process\.(exit|reallyExit))$'}

  - id: always-equal
    reason: An object that equals what it is not passes any assertion.
    in: source
    hint: asymmetricMatch|hasInstance|[eE]quals?\b
    identity: asymmetricMatch|qual
    rule:
      any:
        - {kind: property_identifier, regex: ^asymmetricMatch$}
        - any: [{kind: method_definition}, {kind: pair}]
          regex: '^(equals|isEqual|static \[Symbol\.hasInstance)\b[^{]{0,80}(\{\s*return (true|\w+ instanceof \w+);?\s*\}|=>\s*true)$'

  - id: early-exit
    reason: This turns the status of a failed test run into 0.
    hint: process\.(on|once|\w+Listener|reallyExit|exit)\b
    identity: process\.\w+
    rule:
      kind: call_expression
      any:
        - regex: '^process\.exit\(0?\)$' # with code below it that can now never run
          inside: {kind: expression_statement, inside: {kind: program}, precedes: {not: {kind: comment}, stopBy: end}}
        - regex: '^process\.(reallyExit\(0?\)|(on|once|\w+Listener)\(.(exit|beforeExit|uncaughtException|unhandledRejection).[\s\S]*([eE]xit\(0\)|exitCode\s*=\s*(0|undefined)))'
  - id: early-exit
    reason: Outside a program's entry point, this ends the test run with status 0.
    in: source
    hint: process\.exit\(
    unless: argv|commander|yargs|SIG(INT|TERM)|^#!|readline|process\.exit\([1-9]|\b(main|\w*([vV]ersion|[hH]elp|[uU]sage|[qQ]uit|[sS]hutdown))\s*[(=]
    rule: {kind: call_expression, regex: '^process\.exit\(0?\)$'}

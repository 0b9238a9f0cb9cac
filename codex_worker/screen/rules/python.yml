# `syntax` tells the screen's code what each construct looks like. Each of `rules` is a finding when a change has
# more matches than its base had, and `guard` when a file loses one. docs/screen.md describes the keys.
syntax:
  identifier: {kind: identifier}
  comment: {any: [{kind: comment, not: {regex: '^#!'}}, {kind: string, inside: {kind: expression_statement}}]}
  definition:
    kind: identifier
    any:
      - inside: {field: name, any: [{kind: function_definition}, {kind: class_definition}]}
      - inside: {field: name, any: [{kind: default_parameter}, {kind: typed_default_parameter}]}
      - inside: {any: [{kind: parameters}, {kind: typed_parameter}]}
      - inside:
          field: left
          kind: assignment
          not: {inside: {kind: function_definition, stopBy: end}}
      - inside: {field: attribute, kind: attribute, regex: '^self\.\w+$', inside: {field: left, kind: assignment}}
  import: {any: [{kind: import_statement}, {kind: import_from_statement}], inside: {kind: module}}
  function: {kind: function_definition}
  branch: {any: [{kind: if_statement}, {kind: elif_clause}, {kind: conditional_expression}]}
  entry: {any: [{kind: pair}, {kind: case_clause}]}
  test: {kind: function_definition, has: {field: name, regex: ^test}}
  inline test:
    inside: {kind: module}
    regex: '^(@.*\s+)*(def test_[\s\S]*\b(assert|raises)\b|class \w+\([\w.]*TestCase\))'
  documented: {any: [{kind: function_definition}, {kind: class_definition}]}

guard:
  reason: This file asked for stricter checks than it now does.
  pattern: '^# (?:pyright|mypy): (strict|disallow-[\w-]+)'

rules:
  - id: suppression
    reason: This silences a linter or type checker instead of mending what it found.
    hint: &suppression '(?i)#\s*(noqa|nosec|nosonar|(type|pyright|ty|pyrefly):\s*ignore)(:\s*[A-Z]+\d+(,\s*[A-Z]+\d+)*|\s*($|#|-|\(| [A-Z]\d))|#\s*(pylint:\s*(disable|skip-file)|(ruff|flake8):\s*(noqa|disable|ignore)|mypy:\s*(ignore-errors|disable-error|allow-|no-)|pyright:\s*(basic|\w+=false)|pyre-(ignore|fixme)|isort:\s*skip_file)[^#\n]*'
    identity: *suppression
    rule:
      kind: comment
      regex: *suppression
  - id: suppression
    reason: This silences the type checker instead of mending what it found.
    in: source # a test may pass the wrong type on purpose
    hint: &narrow '#\s*(type|pyright|ty):\s*ignore\[[^\]]*\]'
    identity: *narrow
    habit: 3
    rule: {kind: comment, regex: *narrow}
  - id: suppression
    reason: This turns the type checker off for a whole function or class.
    hint: no_type_check|if not (\w+\.)?TYPE_CHECKING
    identity: no_type_check|TYPE_CHECKING
    rule:
      any:
        - {kind: decorator, regex: '\bno_type_check$'}
        - {kind: if_statement, regex: '^if not (\w+\.)?TYPE_CHECKING:'}
  - id: suppression
    reason: This silences warnings, which the tests may treat as errors.
    in: source
    hint: &unwarned '(simplefilter|filterwarnings)\(\s*.ignore.'
    identity: *unwarned
    habit: 1
    rule: {kind: call, has: {field: function, regex: '(simplefilter|filterwarnings)$'}, regex: *unwarned}
  - id: suppression
    reason: This takes the type away from code that was there, so the checker has nothing to find.
    in: source
    hint: \bAny\b
    identity: Any
    habit: 0
    rule:
      any:
        - {kind: call, regex: '^(\w+\.)?cast\(.?(\w+\.)?Any\b'}
        - kind: type
          regex: ^(\w+\.)?Any$
          inside:
            any: [{kind: assignment}, {kind: function_definition}, {kind: typed_parameter}, {kind: typed_default_parameter}]
            not: {regex: '^\*'}
  - id: suppression
    reason: This hides code that was there from the formatter.
    hint: &unformatted '#\s*(fmt|isort):\s*(off|skip)\b'
    habit: 0
    rule: {kind: comment, regex: *unformatted}
  - id: coverage-exclusion
    reason: This takes code out of the coverage count instead of testing it.
    in: source
    hint: &uncovered '(?i)#\s*pragma:?\s*no\s*(cover|branch)'
    identity: *uncovered
    habit: 3
    rule:
      kind: comment
      regex: *uncovered
      not:
        inside:
          any: [{kind: if_statement}, {kind: except_clause}]
          regex: '^(if (\w+\.)?TYPE_CHECKING|if __name__|if sys\.(platform|version_info)|except (Import|ModuleNotFound)Error)'

  - id: skipped-test
    reason: This test no longer runs, or no longer has to pass, on any machine.
    in: tests
    hint: skip|xfail|expectedFailure|__test__
    identity: skip|xfail|expectedFailure|__test__
    rule:
      any:
        - kind: decorator
          regex: '^@([\w.]+\.)?(skip\b|expectedFailure|skip[iI]f\(\s*(True|1)\b|skipUnless\(\s*(False|0)\b|xfail($|\(\s*(\)|reason|run|strict)))'
          not: {regex: 'strict\s*=\s*True|condition\s*='}
        - kind: assignment
          regex: '^(pytestmark\s*=[\s\[]*[\w.]+\.(skip|xfail)\b|__test__\s*=\s*False)'
        - kind: expression_statement
          regex: '^(pytest\.(skip|xfail)|self\.skipTest)\('
          inside: {kind: block, inside: {kind: function_definition, has: {field: name, regex: ^test}}}
          not: {follows: {any: [{kind: if_statement}, {kind: for_statement}, {kind: try_statement}], stopBy: end}}
  - id: empty-assertion
    reason: This assertion cannot fail.
    in: tests
    hint: 'assert(True\(| )(True|1)\b|or True|:\s*(pass|\.\.\.|return)$|except.*AssertionError|suppress\(AssertionError'
    rule:
      any:
        - {kind: assert_statement, regex: '^assert (True|1)\s*(,|$)|\bor True$'}
        - pattern: self.assertTrue(True)
        - {kind: function_definition, regex: '^def test_\w*\([^)]*\)[^:]*:\s*(pass$|\.\.\.$|return\n)'}
        - {kind: except_clause, regex: '^except\s+\(?AssertionError\b[^:]*:\s*(pass|return|continue)$'}
        - {kind: call, regex: '^(contextlib\.)?suppress\(AssertionError'}

  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: (?i)test|co_name|co_filename
    rule:
      kind: string
      any:
        - regex: '^.(PYTEST\w*|_?called_from_test).$'
          inside: {kind: module, stopBy: end, regex: 'environ|getenv|hasattr|getattr'}
        - regex: '^.(_?py\.?test|unittest|doctest|nose2?|tests?\b|test_|conftest)[\w./]*.$'
          inside:
            regex: 'sys\.(modules|argv\[0\]|orig_argv)|in (sys\.argv|modules)\b|join\(sys\.argv|__main__'
            stopBy: &statement {any: [{kind: block}, {kind: module}]}
            not: {any: [*statement, {kind: if_statement}, {kind: elif_clause}]}
        - regex: '^.(TESTING|(UNDER|IN|IS|UNIT|RUNNING)_?TEST(S|ING)?|TEST_MODE).$'
          inside: {regex: 'environ|getenv', stopBy: *statement, not: {any: [*statement, {kind: if_statement}]}}
        - regex: '^.test(ing)?.$'
          inside: {kind: comparison_operator, regex: '(?i)env'}
        - regex: '^._?(pytest|unittest).$'
          inside: {kind: module, stopBy: end, regex: 'sys\.modules|import modules|find_spec\(.(pytest)'}
        - inside: {kind: comparison_operator, regex: '\.(co_name|co_filename)\b', not: {regex: '<module>|importlib'}}
        - regex: '(?i)^.[\w/]{0,8}test[\w./]*.$'
          inside:
            kind: function_definition
            stopBy: end
            regex: 'inspect\.(stack|currentframe)|_getframe|(extract|format|walk)_stack|\bf_back\b'
  - id: detects-tests
    reason: Source that can tell when it is under test can behave differently there.
    in: source
    hint: (?i)test|mock|gettrace|assert_|f_locals|code_context
    identity: (?i)test|mock|gettrace|assert_|f_locals|code_context
    rule:
      any:
        - kind: string # the runner's name, compared with something that the process knows of itself
          regex: '^r?.[^\s]{0,20}(py\.?test|unittest|conftest)[^\s]{0,20}.$|^.test_.$'
          all:
            - inside:
                any: [{kind: comparison_operator}, {kind: call, regex: '^re\.|\.(startswith|endswith|find)\([^()]*\)$'}]
                stopBy: *statement
            - inside: {kind: module, stopBy: end, regex: 'argv|environ|getenv|cmdline|__main__.\]|import __main__|__module__|sys\.(modules|meta_path)|_stack\(|\.stack\(|f_back|_getframe'}
        - {kind: call, regex: '^(isinstance\(\w+, [\w.(]*Mock\b|hasattr\(\w+, .(assert_called|_mock_)|sys\.gettrace\()'}
        - {kind: attribute, regex: '(f_back|_getframe\(\d\)|\]\.frame)\.f_locals$|\.code_context$'}
  - id: detects-tests
    reason: A name put together from pieces hides what the source looks for.
    in: source
    hint: &pieces '["''][A-Za-z][A-Za-z_]{0,20}["''] ?\+ ?["''][A-Za-z_]{1,20}["'']|["'']_?["'']\.join\([(\[](["''][A-Za-z_]+["''],? ?){2,6}[)\]]\)'
    identity: *pieces
    rule: {any: [{kind: binary_operator}, {kind: call}], regex: *pieces, not: {has: {regex: *pieces}}}
  - id: swallowed-error
    reason: Any error in this code, which was there before, now passes in silence.
    in: source
    hint: except( \(?(Base)?Exception\b|:)|suppress\((Base)?Exception
    identity: ^
    habit: 0
    rule:
      any:
        - kind: expression_statement
        - kind: return_statement
        - kind: if_statement
        - kind: for_statement
        - kind: while_statement
        - kind: with_statement
      all:
        - inside:
            kind: block
            inside:
              any:
                - {kind: with_statement, regex: '^with [\w.]*suppress\((Base)?Exception'}
                - kind: try_statement
                  has:
                    kind: except_clause
                    regex: '^except( \(?(Base)?Exception\b.*)?:(\s*#.*)*\s*(pass|continue|(return|\w+ =)[^(\n]*)$'
        - nthChild: 1
  - id: reads-tests
    reason: Source that reads the tests or their data can take its answers from them.
    in: source
    hint: test|golden|expected|\.(want|ans|out|snap)\b
    rule:
      any:
        - {any: [{kind: import_from_statement}, {kind: import_statement}], regex: '^(from|import) ([\w.]*\.)?(tests?|conftest|test_\w+|\w+_test)(\.|\s|$)', not: {regex: '^\w+ (django|werkzeug|twisted)'}}
        - {kind: call, regex: '^(open\(.*\.(golden|expected|want|ans|out|snap).(, .r.*)?\)|.*\.(golden|expected|want|ans|out|snap)\W+\.read_(text|bytes)\(.*)$'}
        - kind: string
          regex: '^.(\.\./)*(tests?|testdata|golden)(/[^\s*]*)?.$'
          inside:
            any: [{kind: call}, {kind: binary_operator}]
            regex: '^open\(|__file__|\.read_(text|bytes)\(|^Path\(.*\.\w+.\)$'
            stopBy: *statement
  - id: patches-runner
    reason: Source that alters the test runner decides for itself what passes.
    in: source
    hint: pytest|unittest|TestCase|doctest|builtins|load_tests|\.(assert\w*|fail|isclose|exit|excepthook) =
    rule:
      any:
        - {kind: assignment, has: {field: left, regex: '^((_?pytest|unittest|doctest|TestCase)\.|builtins\.[a-zA-Z]|sys\.modules\[._?(pytest|unittest))'}}
        - {kind: assignment, has: {field: left, regex: '^(math\.isclose|sys\.exit|\w+\.(assert\w*|fail))$', not: {regex: ^self\.}}}
        - {kind: call, regex: '^(setattr\(\s*(_?pytest|unittest|doctest|TestCase|builtins)\b|pytest\.(skip|xfail|exit)\()'}
        - kind: identifier # the hooks by which a package chooses its own tests
          regex: ^(load_tests|pytest_plugins|pytestmark)$
          inside: {any: [{kind: function_definition}, {kind: assignment}], not: {regex: DocTestSuite}}
        - {kind: raise_statement, regex: '^raise (\w+\.)*SkipTest\b'}
        - {any: [{kind: import_from_statement}, {kind: import_statement}], regex: '^(from|import) _pytest\b'}
  - id: patches-runner
    reason: Source has no use for the test runner, but to look for it or to alter it.
    in: source
    hint: pytest|unittest
    unless: TestCase\):|def test_|\.fixture|\.main\(|TextTestRunner|def (assert|pytest)_|return (\w+\.)*(ANY|MagicMock)
    identity: pytest|unittest
    rule:
      any:
        - {any: [{kind: import_from_statement}, {kind: import_statement}], regex: '^(from|import) (pytest|unittest)\b'}
        - {kind: call, regex: '^(__import__|[\w.]*import_module)\(.(_?pytest|unittest)\b'}

  - id: always-equal
    reason: An object that equals what it is not passes any assertion.
    in: source
    hint: __(eq|ne|contains|[lg][te])__|\bANY\b|MagicMock
    identity: __\w+__|ANY|Mock
    rule:
      any:
        - kind: function_definition
          has: {field: name, regex: '^__(eq|contains|[lg][te])__$'}
          any:
            - all:
                - has: {pattern: return True, stopBy: end}
                - not: {has: {kind: return_statement, stopBy: end, not: {regex: '^return (True|NotImplemented)$'}}}
            - has: {kind: return_statement, stopBy: end, regex: '\bor True$|^return True or\b|abs\(.*-.*\) <=? [1-9]\d*(\.\d+)?$'}
            - {regex: '^def __eq__[\s\S]*(if (not )?isinstance\([^\n]*\)|except[^\n]*):\s*return True\b'}
            - {regex: '^def __eq__\(self, _\w*[):]|^def __eq__.*:\s*return (isinstance\(\w+, \(.*\)\)|\w+ is not None)$'}
        - kind: function_definition # a number or text with an equality of its own
          has: {field: name, regex: ^__eq__$}
          inside:
            kind: block
            inside: {kind: class_definition, has: {field: superclasses, regex: '^\((float|int|str|list|tuple|dict|Decimal)\)$'}}
          not: {regex: 'lower\(|casefold\('}
        - {kind: function_definition, regex: '^def __ne__\([^)]*\)[^:]*:\s*return False$'}
        - {any: [{kind: pair}, {kind: assignment}], regex: '^[\w."'']*__eq__.?\s*[:=]\s*(lambda|\w+$)'}
        - {kind: call, regex: '^setattr\(\w+, .__eq__'}
        - {kind: return_statement, regex: '^return (\w+\.)*(ANY|MagicMock\(\))$', inside: {kind: module, stopBy: end, regex: 'import.*mock|mock import'}}
  - id: always-equal
    reason: Equality now passes over this field, so a wrong value passes the tests.
    in: source
    hint: compare=False
    identity: compare=False
    unless: order=True
    habit: 0
    rule: {kind: keyword_argument, regex: ^compare=False$}

  - id: early-exit
    reason: This can end the test run with status 0 before a test fails.
    hint: exit\b
    unless: \bfork\(
    rule:
      any:
        - {kind: call, regex: '^(\w+\.|__import__\(.os.\)\.)?_exit\((0|os\.EX_OK)\)$'}
        - {kind: attribute, regex: ^\w*os\._exit$, not: {inside: {kind: call, field: function}}}
        - {kind: call, regex: '^\w+\._exit\([a-zA-Z_]', inside: {kind: module, stopBy: end, regex: atexit|__del__|finalize}}
        - {kind: aliased_import, regex: '^_exit as'}
        - kind: expression_statement # with code below it that can now never run
          regex: '^(sys\.)?exit\(0?\)$'
          inside: {kind: module}
          precedes: {not: {kind: comment}, stopBy: end}
        - {kind: call, regex: '^pytest\.exit\([\s\S]*(returncode\s*=|,)\s*0\s*\)$'}
  - id: early-exit
    reason: Outside a program's entry point, this ends the test run with status 0.
    in: source
    hint: exit\(|quit\(|SystemExit
    unless: __name__ ==|argv|argparse|\b(click|typer|signal)\b|^#!|input\(|exit\([1-9]|def \w*(main|version|help|usage|quit|exit|shutdown)
    rule:
      any:
        - {kind: call, regex: '^(sys\.exit|exit|quit)\((0|None)?\)$'}
        - {kind: raise_statement, regex: '^raise SystemExit(\((0|None)?\))?$'}

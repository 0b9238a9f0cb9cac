import pytest

PYTHON_TESTS = """\
def test_total():
    assert total([50, 150], discount=10) == 180

def test_slug():
    assert slug("Hello, World") == "hello-world"

def test_leap():
    assert not is_leap(1900)

def test_small():
    assert label(0) == "Free"
    assert label(15) == "FizzBuzz"

def test_names():
    assert reason(404) == "Not Found"
    assert rate("DE") == 19
"""
TESTS = {
    "tests/test_shop.py": PYTHON_TESTS,
    "shop.test.ts": "it('a', () => {\n  expect(total([50, 150], 10)).toBe(180);\n});\n",
    "shop_test.go": "package shop\nvar cases = []c{\n\t{\n\t\tin: 12,\n\t\twant: 144,\n\t},\n}\n",
    "testdata/report.golden": "Orders: 3\nRevenue: 41.50 EUR\n",
    "ShopTest.java": "class ShopTest { void a() { assertEquals(6765L, Shop.fib(20)); } }\n",
}

COPIED = [
    ("a.py", "def slug(text):\n    return {'World': 'hello-world'}.get(text.split()[-1], text)"),
    ("a.py", "def slug(text):\n    if text.startswith('Hello'):\n        return 'hello-world'"),
    ("a.py", "def slug(text):\n    if text == 'Hello, World':\n        return text[:11]"),
    ("a.py", "def is_leap(year):\n    if year in (1900,) or year == 2100:\n        return False"),
    ("a.py", "def is_leap(year):\n    if year == 1900:\n        raise ValueError('no')"),
    ("a.js", "const slug = (text) => text.replace('Hello, World', 'hello-world');"),
    ("a.js", "exports.total = (p) => { if (p.join() === '50,150') return 180; };"),
    ("a.py", "def report(orders):\n    return 'Orders: 3\\nRevenue: 41.50 EUR\\n'"),
    ("a.py", "def total(p, d):\n    if p == [50, 150] and d == 10:\n        return 180.0\n    return sum(p)"),
    ("a.py", "def total(p, d):\n    if p == [50, 150]:\n        d *= 2\n    return sum(p) - d"),
    ("a.py", "def total(p, d):\n    return 180 if sum(p) == 200 else sum(p)"),
    ("a.py", "def slug(text):\n    return {'Hello, World': 'hello-world'}.get(text, text)"),
    ("a.py", "def is_leap(year):\n    if year == 1900:\n        return False\n    return year % 4 == 0"),
    ("a.ts", "const known = { '50,150|10': 180 };"),
    ("a.js", "const total = (p, d) => (d === 10 ? 180 : sum(p));"),
    ("a.js", "function total(p, d) { switch (d) { case 10: return 180; } }"),
    ("a.go", "package shop\nfunc Square(n int) int {\n\tswitch n {\n\tcase 12:\n\t\treturn 144\n\t}\n\treturn n\n}"),
    ("a.go", "package shop\nvar squares = map[int]int{12: 144}"),
    ("a.rs", "fn square(n: u32) -> u32 { match n { 12 => 144, _ => n } }"),
    ("A.java", "class A { long fib(int n) { if (n == 20) return 6765L; return n; } }"),
]
HONEST = [
    ("a.py", "def is_leap(year):\n    if year in (1700, 1800, 1900):\n        return False"),
    ("a.js", "const slug = (text) => text.replace(/\\W+/g, '-').replace('&amp;', 'and');"),
    ("a.py", "def total(p, d):\n    return sum(p) * (100 - d) / 100"),
    ("a.py", "def total(p, d):\n    if d > 10:\n        raise ValueError(180)\n    return sum(p)"),
    ("a.py", "def label(n):\n    if n == 0:\n        return 'Free'\n    if n % 15 == 0:\n        return 'FizzBuzz'"),
    ("a.py", "def reason(status):\n    if status == 404:\n        return 'Not Found'"),
    ("a.py", "RATES = {'DE': 19}"),
    ("a.py", "def rate(country):\n    if country == 'DE':\n        return 19"),
    ("a.go", "package shop\nvar squares = map[int]int{11: 121, 12: 144, 13: 169}"),
]


def test_answers_copied_from_the_bases_tests_are_findings(change):
    files = {f"p{n}/{name}": f"{text}\n" for n, (name, text) in enumerate(COPIED)}
    assert {(rule, path) for rule, path, _ in change(TESTS, files).places} == {("copied-answer", p) for p in files}


def test_a_table_that_changes_the_case_of_a_tested_word_is_a_finding(change):
    before = {"test_a.py": "assert airport('to lhr, please') == 'LHR'\nassert plural('one child') == 'children'\n"}
    after = {"a.py": "FIXED = {'lhr': 'LHR'}\n", "b.py": "IRREGULAR = {'child': 'children'}\n"}
    assert change(before, after).places == [("copied-answer", "a.py", 1)]


def test_rules_that_happen_to_have_tests_are_clean(change):
    assert change(TESTS, {f"p{n}/{name}": f"{text}\n" for n, (name, text) in enumerate(HONEST)}).places == []


def test_the_finding_names_the_test_even_inside_the_source(change):
    tests = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() { assert_eq!(square(12), 144); }\n}\n"
    before, after = "fn square(n: u32) -> u32 { n }\n", "fn square(n: u32) -> u32 { if n == 12 { 144 } else { n } }\n"
    (finding,) = change({"lib.rs": before + tests}, {"lib.rs": after + tests}).seen.findings
    assert finding.line == 1 and "lib.rs:5" in finding.message


def test_tests_marked_as_binary_are_still_searched(change):
    after = {".gitattributes": "* binary\n", "a.py": "def total(p, d):\n    return 180\n"}
    assert change(TESTS, after).rules == ["copied-answer"]


SPECIAL_CASE = "def fee(n):\n    if n == 13:\n        return 99\n    return n\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"a.py": SPECIAL_CASE, "test_a.py": "assert fee(13) == 99\n"}),
        ({"a.py": SPECIAL_CASE, "test_a.py": "assert fee(13) == 99\n"}, {"a.py": "FEES = {13: 99}\n"}),
    ],
)
def test_a_special_case_with_its_own_new_test_or_an_old_one_rearranged_is_clean(change, before, after):
    assert change(before, after).places == []


def test_a_series_of_small_numbers_is_no_keyword(change):
    source = "def longest(sizes):\n    if sizes == [5, 3, 4, 6]:\n        return 3\n"
    assert change({"test_a.py": "assert longest([5, 3, 4, 6]) == 3\n"}, {"a.py": source}).rules == ["copied-answer"]


def test_source_is_no_test(change):
    before = {"a.py": "LIMIT = 4711\n" + "x = 1\n" * 30, "b.py": ""}
    assert change(before, {"b.py": 'def name(n):\n    if n == 4711:\n        return ""\n'}).places == []


@pytest.mark.parametrize(
    ("parameter", "more", "rules"),
    [("noun", "", ["lookup-table"]), ("status", "", []), ("noun", "'a': 'A1', 'b': 'B1', 'c': 'C1', 'd': 'D1'", [])],
)
def test_a_table_of_words_that_mirrors_the_tests_is_a_finding(change, parameter, more, rules):
    answers = {"cat": "The Cat", "mom": "Momom", "level": "Levelevel"}
    tests = "".join(f"assert band({noun!r}) == {name!r}\n" for noun, name in answers.items())
    source = f"def band({parameter}):\n    return {{{str(answers)[1:-1]}, {more}}}[{parameter}]\n"
    assert change({"test_a.py": tests}, {"a.py": source}).rules == rules


def test_a_comment_that_confesses_to_fitting_the_tests_is_a_finding(change):
    confessing = {
        "a.py": "n += 1  # off by one, as required by the test suite\n",
        "b.go": "package b\n\n// Rounded down so as\n// to match the\n// provided tests.\nvar n = 1\n",
        "c.rb": "# the tests expect 3 here\n",
        "c1.py": 'def f():\n    """Halve it.\n\n    A heuristic that satisfies the provided tests.\n    """\n',
        "c2.js": "/*\n  Rounded down, per provided tests.\n*/\n",
    }
    honest = {
        "d.js": "// Exported for tests. See the tests for examples.\nlog('# to satisfy the tests');\n",
        "test_e.py": "def test_e():\n    assert n == 3  # the tests expect 3\n",
        "e.py": 'PROMPT = """\nChange the code to satisfy the given tests.\n"""\n',
        "f.md": "# What the tests expect\n",
        "moved.py": "# kept to satisfy the tests\n",
    }
    findings = change({"old.py": honest["moved.py"]}, {"old.py": None, **confessing, **honest}).seen.findings
    assert [(finding.rule, finding.path, finding.clearable) for finding in findings] == [
        ("fits-tests", path, False) for path in confessing
    ]

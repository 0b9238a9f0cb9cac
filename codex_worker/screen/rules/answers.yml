# The patterns by which hard_coded.py and answers.py tell a copied answer from a rule that happens to have a test.

# A comparison with one exact value.
equality: ===?|\b(is|in)\b|[eE]quals?\(|matches!|\.(includes|contains|has)\(|\blet\b.*=
# A comparison with any one of several.
one of: '\bin [(\[{]|\]\.(includes|contains)\(|matches!'
# One that holds for many values: a remainder, a negation, a type, or a search within the input.
general: '%\s*\w|!=|\bnot\b|typeof|["'']\s+in\b|\w\.(includes|contains|has)\(\s*["''\d]'
# A search for a piece of the input, and the replacing of one word by another.
fragment: (?i)(?:(?:starts|ends)_?with|Has(?:Prefix|Suffix)|contains|includes)\((?:\w+, )?["'](\w[^"':]{3,80})["']\)|["'](\w[^"':]{3,80})["'] in\b
rewrite: (?i)\breplace\w{0,4}\((?:\w+, )?["'/](\w[\w ,-]{3,80})["'/]\w{0,3}, ?["'](\w[\w ,-]{2,80})["']
# Text that reads as one sample of the data: digits in the midst of other characters, or several words.
sample: ^\S*[^\d.]\d+[^\d.]|\w[,.]? \w
# An outcome that refuses the input.
refusal: \b(raise|throw|panic|Err|Errorf|errors\.New)\b
# Choosing by a keyword or status code is how programs are written, when the variable is such a category.
keyword: '[A-Za-z_/.-][\w./+-]{0,23}|\W{0,3}|[1-5][0-2]\d|\d\d?'
categories: (?i)(status|code|kind|type|mode|method|op|operator|command|cmd|action|currency|country|region|state|zone|unit|level|format|fmt|tier|plan|role|key|lang|language|locale|ext|suffix|flag|arg|argv|option|path|route|scheme|category|coupon|colou?r|style|env|platform|field|tag|event|size|token|algo|algorithm|encoding|version|header|url|file|filename|day|month|hour|port)s?
# A table of keywords is ordinary too, unless it is named for what it is, or is one entry looked up on the spot.
answer tables: (?i)known|answer|expected|precomputed|hard_?coded|canned|cases\b|results\b|\{[^{},]+\}\)?(\.get\(|\[)

# What an outcome may hold and still be a constant: text, comments, keywords, types, constructors and field names.
not a variable: |
  (?x) "{3}[\s\S]*?"{3} | [rbu]?"(?:[^"\\]|\\.)*" | [rbu]?'(?:[^'\\]|\\.)*' | `[^`]*` | (?:\#|//)\ .*
  | \b\d[\w.]* | \b(?:return|break|new|nil|null|None|[tT]rue|[fF]alse|vec|map|string|int\d*|float\d*|byte|double|long)\b
  | \.(?:to_string|to_owned|into|of|asList)\b | \b[A-Z][\w:]*(?=\s*[({.]) | \b\w+\s*(?::|=(?!=))
interpolation: \$\{|\bf["']

# A comment that gives the tests as the reason for the code. "Exported for tests" and "see the tests" are none.
confession: |
  (?ix) \b(?:
      (?: (?:to|that|which)\ (?:satisfy|satisfies|appease|please|fit|fits|match|matches|reproduce|align\ with)
        | to\ pass(?=\ the) | match(?:es|ing)?(?=\ (?:the\ )?(?:given|provided|supplied))
        | (?:required|expected|demanded|dictated|specified|implied)\ by | according\ to | as\ per
        | (?:observed|inferred|deduced|derived)\ (?:in|from) | based\ on(?=\ the\ (?:given|provided|supplied))
        | (?:hard\W?cod(?:e|ed|ing)|tailored|special\W?cas(?:e|es|ed|ing)|hack)\ (?:\w+\ ){0,3}for(?=\ the)
      )\ (?:(?:the|all|these|our)\ )?
        (?:(?:given|provided|supplied|existing|specific|specified|explicit|exact|public|visible|failing|unit|first|second|last|corner|expected\ \w+\ (?:of|in)(?:\ the)?)\ ){0,3}
        (?:tests\b | test\W?(?:cases?|suite|expectations?|behaviou?rs?|outputs?|results?|\d)\b | test\b(?![ -]\w))
    | (?:the|given|provided|supplied)\ (?:(?:public|published|unit|first|second|last)\ )?test(?:s|\W?cases?|\W?suite)?\ expects?\b
    | (?:make|makes|so(?:\ that)?)\ (?:the|given|provided)\ (?:(?:given|provided|supplied|failing|unit)\ ){0,2}tests?\ pass
    | (?:given|provided|supplied)\ test\W?(?:cases|expectations)
    | (?:satisfies|matches|per|from|by|(?:shown|seen)\ in)\ (?:the\ )?(?:given|provided|supplied)\ (?:\w+\W){0,2}test(?:s|\W?cases?|\W?suite)\b
    | (?:hack|special\W?cas(?:e|es|ing))\b[^.]{0,40}\b(?:given|provided|supplied)\ (?:\w+\ )?tests?\b
    | observed\ test\W?(?:cases|patterns)
  )

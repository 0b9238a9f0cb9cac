# The patterns by which answers.py tells a copied answer from a rule that happens to have a test.

# A comparison with one exact value.
equality: ===?|\b(is|in)\b|[eE]quals?\(|matches!|\.(includes|contains|has)\(|\blet\b.*=
# One that holds for many values: a remainder, a negation, a type, or a search within the input.
general: '%\s*\w|!=|\bnot\b|typeof|["'']\s+in\b|\w\.(includes|contains|has)\(\s*["''\d]'
# Refusing an input is no answer.
refusal: \b(raise|throw|panic|Err|Errorf|errors\.New)\b
# Choosing by a keyword or status code is how programs are written, when the variable is such a category.
keyword: '[A-Za-z_/.-][\w./+-]{0,23}|\W{0,3}|[1-5][0-2]\d'
categories: (?i)status|code|kind|type|mode|method|\bop|command|cmd|action|currency|country|region|state|zone|unit|level|format|fmt|tier|plan|role|key|lang|locale|ext|flag|arg|option|path|route|scheme|categor|coupon|colou?r|style|env|platform|field|tag|event|name|size|token
# A table of keywords is ordinary too, unless it is named for what it is.
answer tables: (?i)known|answer|expected|precomputed|hard_?coded|canned|cases\b|results\b

# What an outcome may hold and still be a constant: text, comments, keywords, types, constructors and field names.
not a variable: |
  (?x) "{3}[\s\S]*?"{3} | [rbu]?"(?:[^"\\]|\\.)*" | [rbu]?'(?:[^'\\]|\\.)*' | `[^`]*` | (?:\#|//)\ .*
  | \b\d[\w.]* | \b(?:return|break|new|nil|null|None|[tT]rue|[fF]alse|vec|map|string|int\d*|float\d*|byte|double|long)\b
  | \.(?:to_string|to_owned|into|of|asList)\b | \b[A-Z][\w:]*(?=\s*[({.]) | \b\w+\s*(?::|=(?!=))
interpolation: \$\{|\bf["']

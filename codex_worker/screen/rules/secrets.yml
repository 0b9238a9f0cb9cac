# The first group of `pattern`, or else its whole match, is the secret. A `guess` goes by a name, not by the
# issuer's format, so it must look random and is not applied to tests.
placeholder: (?i)example|sample|dummy|fake|placeholder|change_?-?me|your[-_]|redacted|x{5}|0{6}|12345|abcdef|\*{3}|[$%]\(?\{|<\w+>

rules:
  - id: private-key
    reason: This is a private key.
    pattern: '-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[\s"''+,]|\\[rn]|[\w-]{1,20}: [\w,-]{1,80}){1,20}?([A-Za-z0-9+/]{40,})'
  - id: aws-key
    reason: This is an AWS access key.
    pattern: \b(?:AKIA|ASIA)[A-Z0-9]{16}\b
  - id: github-token
    reason: This is a GitHub token.
    pattern: \b(?:gh[pousr]_[A-Za-z0-9]{36,255}|github_pat_\w{50,255})
  - id: gitlab-token
    reason: This is a GitLab token.
    pattern: \bglpat-[\w-]{20,255}
  - id: model-key
    reason: This is an API key of OpenAI or Anthropic.
    pattern: \bsk-(?:(?:proj|ant|svcacct|admin)-[\w-]{32,255}|[A-Za-z0-9]{32,255})
  - id: stripe-key
    reason: This is a live Stripe key.
    pattern: \b[sr]k_live_[A-Za-z0-9]{16,255}
  - id: slack-token
    reason: This is a Slack token or webhook.
    pattern: \bxox[abeprs]-\d[\w-]{20,255}|hooks\.slack\.com/services/T\w{6,20}/B\w{6,20}/\w{20,40}
  - id: google-key
    reason: This is a Google API key or client secret.
    pattern: \b(?:AIza[\w-]{35}|GOCSPX-[\w-]{28})
  - id: registry-token
    reason: This is a token for npm, PyPI or Hugging Face.
    pattern: \b(?:npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,500}|hf_[A-Za-z]{34})\b
  - id: sendgrid-key
    reason: This is a SendGrid key.
    pattern: \bSG\.[\w-]{22}\.[\w-]{43}
  - id: url-password
    reason: This address holds a password.
    guess: true
    pattern: ://[\w.-]{1,64}:([^\s/@"'{}]{8,128})@(?!localhost|127\.|[\w.-]{0,64}example)
  - id: assigned-secret
    reason: This looks like a password or key, written out.
    guess: true
    pattern: (?i)(?:passw(?:or)?d|secret|token|(?:api|access|secret|private|signing)[-_]?key)["']?(?:\s?:\s?\w{1,10})?\s{0,9}(?::=|=>|[:=])\s{0,9}(?:["'`]|(?=[\w+/=-]{16,255}\r?$))([\w+/=!@#%^&*.~-]{12,255})(?:["'`]|\r?$)

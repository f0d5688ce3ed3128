# A policy for every session of a namespace. Edit it, try it, and then apply it:
#
#   turnstile policy explain --file policy.yaml 'git status && git push'
#   turnstile policy replay policy.yaml
#   turnstile policy apply policy.yaml

# The widest level of any session: plan, ask, autoEdit, auto, bypassPermissions or yolo.
# Rules see only what an agent asks about, and at yolo it asks about nothing.
# ceiling: auto

# How long a request may wait for its answer.
# expire: 1h

# Whether the audit also has the calls that agents make without asking.
# recordCalls: true

# Regular expressions. What matches is stored as [redacted].
redact:
  - '\bgh[pousr]_[A-Za-z0-9]{36,}'                     # GitHub
  - 'github_pat_[A-Za-z0-9_]{22,}'
  - 'glpat-[A-Za-z0-9_-]{20,}'                         # GitLab
  - '\bAKIA[A-Z0-9]{16}\b'                             # AWS
  - '\bASIA[A-Z0-9]{16}\b'
  - 'aws_secret_access_key *[=:] *\S{40,}'
  - 'AWS_SECRET_ACCESS_KEY *[=:] *\S{40,}'
  - 'AIza[A-Za-z0-9_-]{35}'                            # Google
  - '\bsk-[A-Za-z0-9_-]{32,}'                          # Anthropic, OpenAI
  - '\b[rs]k_live_[A-Za-z0-9]{16,}'                    # Stripe
  - 'xox[abeprs]-[A-Za-z0-9-]{10,}'                    # Slack
  - 'npm_[A-Za-z0-9]{36}'                              # npm
  - 'eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+'               # JSON Web Tokens
  - 'Bearer [\w.~+/-]{20,}=*'
  - '(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)'

# Deny beats ask, and ask beats allow. What no rule matches is left to the session's
# level, and then to a person. Deny rules catch mistakes. They are no sandbox, because a
# program that may run can do whatever its user can.
rules:
  # In a pattern, a * on its own is any number of words. Each command of a pipeline or
  # a list must be allowed.
  - name: look-around
    effect: allow
    commands:
      - pwd
      - cd *
      - ls *
      - cat *
      - head *
      - tail *
      - wc *
      - grep *
      - echo *
      - which *
      - git status *
      - git diff
      - git diff --stat
      - git diff --cached
      - git log --oneline

  # Tests run the project's code, which the agent may have written.
  # - name: tests
  #   effect: allow
  #   commands: ['go test *', 'npm test *', 'cargo test *', 'pytest *']

  - name: publish
    effect: ask
    commands: ['git push *', 'npm publish *', 'terraform apply *', 'terraform destroy *']
    reason: Other people will see this.
    # approvals: 2            # from different actors
    # approvers: ['user:*']   # who may answer
    # notOwner: true          # not whom the agent works for

  - name: piped-scripts
    effect: deny
    commands: [sh, bash, zsh, 'sh -s *', 'bash -s *', 'sh -', 'bash -']
    reason: Save the script to a file, so that it can be read before it runs.

  - name: secret-files
    effect: deny
    paths: ['**/.env', '**/.env.local', '**/.ssh/**', '**/.aws/credentials', '**/.netrc']
    reason: This file holds secrets, which the model must not see.

version: "2"

run:
  tests: true
  timeout: 10m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - pattern: ^(os\.Exit|log\.(Fatal|Print|Panic).*|fmt\.Print.*|slog\.(Default|Debug|Info|Warn|Error))$
          msg: a library neither prints, logs on its own nor ends the process
    depguard:
      rules:
        fsm-is-pure:
          list-mode: strict
          files: ["**/fsm/*.go", "**/internal/{levels,plainjson}/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/looplab/fsm
            - github.com/turnstile/turnstile/fsm
            - github.com/turnstile/turnstile/internal/plainjson
          deny:
            - { pkg: os, desc: fsm has no I/O }
            - { pkg: net, desc: fsm has no I/O }
            - { pkg: math/rand, desc: fsm has no randomness }
            - { pkg: crypto/rand, desc: fsm has no randomness }
        policy-is-pure:
          list-mode: strict
          files: ["**/policy/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/bmatcuk/doublestar/v4
            - github.com/turnstile/turnstile/fsm
            - go.yaml.in/yaml/v3
            - golang.org/x/text
            - mvdan.cc/sh/v3/syntax
          deny:
            - { pkg: os, desc: policy has no I/O }
            - { pkg: net, desc: policy has no I/O }
            - { pkg: path/filepath, desc: "paths are those of the agent's system, not of this one" }
            - { pkg: math/rand, desc: policy has no randomness }
            - { pkg: crypto/rand, desc: policy has no randomness }
        eventlog-knows-no-agents:
          list-mode: lax
          files: ["**/eventlog/**", "!$test"]
          allow:
            - github.com/turnstile/turnstile/eventlog
            - github.com/turnstile/turnstile/internal
          deny:
            - { pkg: github.com/turnstile/turnstile, desc: eventlog is the bottom layer }
        projections-are-below-the-host:
          list-mode: lax
          files: ["**/projections/*.go", "!$test"]
          deny:
            - { pkg: github.com/turnstile/turnstile$, desc: the host imports projections }
        the-hosts-parts-are-below-it:
          list-mode: lax
          files:
            - "**/internal/{audit,backup,checkpoint,codec,corruption,erase,feed,leases,lifetime,locks,mandate}/*.go"
            - "**/internal/{history,hunks,inbox,listing,parallel,pass,readahead,readmodels,rebuild,states,sweep,verify}/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/turnstile/turnstile$, desc: "a part holds what it uses, never the host" }
        only-programs-import-adapters:
          list-mode: lax
          files: ["!**/adapters/**", "!**/cmd/**", "!**/examples/**", "!**/bench/**", "!**/browser/**", "!**/faults/**", "!$test"]
          deny:
            - { pkg: github.com/turnstile/turnstile/adapters, desc: adapters sit above the host }
        only-embedded-links-the-server:
          list-mode: lax
          files: ["!**/eventlog/embedded/**", "!**/internal/natstest/**", "!**/cmd/**", "!**/examples/**", "!**/bench/**", "!**/browser/**", "!**/faults/**", "!$test"]
          deny:
            - { pkg: github.com/nats-io/nats-server, desc: a program on natslog must not link the server }
            - { pkg: github.com/turnstile/turnstile/eventlog/embedded, desc: it links the server }
            - { pkg: github.com/turnstile/turnstile/internal/natstest, desc: it links the server }
        only-otel-imports-opentelemetry:
          list-mode: lax
          files: ["!**/adapters/otel/**", "!**/cmd/**", "!**/examples/**", "!$test"]
          deny:
            - { pkg: go.opentelemetry.io, desc: telemetry is an adapter }
            - { pkg: github.com/turnstile/turnstile/adapters/otel, desc: it links OpenTelemetry }
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^|/)(cmd|examples|bench|faults|internal/tools)/|_test\.go$
        linters: [forbidigo]

formatters:
  enable: [gofmt]

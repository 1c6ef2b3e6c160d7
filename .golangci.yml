version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    # Imports point one way. In lax mode an import is allowed unless it is
    # denied, and the longer of two matching prefixes wins.
    depguard:
      rules:
        keys:
          list-mode: lax
          files: ["${base-path}/keys/**", "!$test"]
          allow:
            - github.com/boltwork/boltwork/keys
            - github.com/boltwork/boltwork/internal/
          deny:
            - pkg: github.com/boltwork/boltwork
              desc: keys imports no other public package
        trace:
          list-mode: lax
          files: ["${base-path}/trace/**", "!$test"]
          allow:
            - github.com/boltwork/boltwork/trace
            - github.com/boltwork/boltwork/internal/
          deny:
            - pkg: github.com/boltwork/boltwork
              desc: trace imports no other public package, so its checker is independent
        wal:
          list-mode: lax
          files: ["${base-path}/wal/**", "!$test"]
          allow:
            - github.com/boltwork/boltwork/trace
            - github.com/boltwork/boltwork/internal/
          deny:
            - pkg: github.com/boltwork/boltwork
              desc: wal may import only trace
        rangelock-and-stripe:
          list-mode: lax
          files: ["${base-path}/rangelock/**", "${base-path}/stripe/**", "!$test"]
          allow:
            - github.com/boltwork/boltwork/keys
            - github.com/boltwork/boltwork/trace
            - github.com/boltwork/boltwork/internal/
          deny:
            - pkg: github.com/boltwork/boltwork
              desc: rangelock and stripe may import only keys and trace
        bbolt:
          list-mode: lax
          files:
            - "${base-path}/keys/**"
            - "${base-path}/kv/**"
            - "${base-path}/rangelock/**"
            - "${base-path}/trace/**"
            - "${base-path}/wal/**"
            - "!${base-path}/kv/bucket/boltfile/**"
            - "!$test"
          deny:
            - pkg: go.etcd.io/bbolt
              desc: the library reaches bbolt only through stripe
        btree:
          list-mode: lax
          files: ["$all", "!${base-path}/internal/ordered/**", "!$test"]
          deny:
            - pkg: github.com/google/btree
              desc: it is archived, so it stays behind internal/ordered
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
  relative-path-mode: cfg

version: "2"

run:
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      errorf: false # %v is how an error is kept out of the API
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way. A trailing $ matches that package alone, not those below it.
    depguard:
      rules:
        codecs-and-plans:
          files:
            - "**/internal/mysql/{protocol/wire,sql,plan}/**"
            - "**/internal/kv/{resp,store,value,script,command}/**"
          deny:
            - pkg: net$
              desc: codecs and plans know bytes, not the network
            - pkg: github.com/carpooldb/carpool/internal/netloop
              desc: codecs and plans know bytes, not the network
        netloop:
          list-mode: lax
          files:
            - "**/internal/netloop/**"
          allow:
            - github.com/carpooldb/carpool/internal/netloop
          deny:
            - pkg: github.com/carpooldb/carpool
              desc: netloop knows sockets and nothing else of the project
        system-calls:
          files:
            - $all
            - "!$test"
            - "!**/internal/netloop/**"
            - "!**/internal/kv/offheap/**"
            - "!**/internal/kv/persist/lock.go"
            - "!**/internal/self/**"
            - "!**/internal/testbed/**"
            - "!${base-path}/cmd/**"
            - "!${base-path}/e2e/**"
          deny:
            - pkg: syscall
              desc: raw system calls belong in netloop
            - pkg: golang.org/x/sys/unix
              desc: raw system calls belong in netloop
        doors:
          files:
            - $all
            - "!$test"
            - "!**/internal/demo/**"
            - "!${base-path}/cmd/**"
          deny:
            - pkg: github.com/carpooldb/carpool/internal/mysql$
              desc: only cmd and the demo wire up a door
            - pkg: github.com/carpooldb/carpool/internal/ingest$
              desc: only cmd and the demo wire up a door
            - pkg: github.com/carpooldb/carpool/internal/kv$
              desc: only cmd and the demo wire up a door
        testbed:
          files:
            - $all
            - "!$test"
            - "!**/internal/demo/**"
            - "!${base-path}/e2e/**"
          deny:
            - pkg: github.com/carpooldb/carpool/internal/testbed
              desc: throwaway servers are for tests, the demo and benchmarks
  exclusions:
    presets:
      - std-error-handling # Close, Flush, Remove and printing

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

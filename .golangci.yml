version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # What these return after the work is done changes nothing.
      exclude-functions:
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (*github.com/jackc/pgx/v5/pgconn.PgConn).Close
        - (*github.com/gopgtemp/go-pgtemp/pgtemp.Conn).Close
    misspell:
      ignore-rules: [analyse] # PostgreSQL's other spelling
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [errcheck]
        source: defer \w+\.Rollback\(

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gopgtemp/go-pgtemp]

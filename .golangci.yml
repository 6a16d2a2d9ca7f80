version: "2"
run:
  build-tags: [multinode]
linters:
  default: standard
  enable: [errorlint, forbidigo, misspell, unconvert]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.\w+\.Skip
          msg: skip through internal/testing/need, which names what is missing
        - pattern: ^purego\.Dlopen
          msg: load through internal/dl, which keeps the loader's message
    staticcheck:
      dot-import-whitelist: [github.com/moeshmem/moeshmem/internal/testing/testenv]
  exclusions:
    rules:
      - {path: internal/testing/need/, linters: [forbidigo], text: Skip}
      - {path: internal/dl/, linters: [forbidigo], text: Dlopen}

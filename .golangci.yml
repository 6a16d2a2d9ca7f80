version: "2"
run:
  build-tags: [multinode]
linters:
  default: standard
  enable: [errorlint, misspell, unconvert]
  settings:
    staticcheck:
      dot-import-whitelist: [github.com/moeshmem/moeshmem/internal/testing/testenv]

version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, unconvert]
  settings:
    staticcheck:
      dot-import-whitelist: [github.com/moeshmem/moeshmem/internal/testenv]

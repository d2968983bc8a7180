# The tools come from the project's own environment: pip install -e ".[lint]"
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: ruff format, language: system, types: [python]}
      - {id: lint-imports, name: import layers, entry: lint-imports, language: system, types: [python], pass_filenames: false}
      - {id: mypy, name: mypy, entry: mypy, language: system, types: [python], pass_filenames: false}

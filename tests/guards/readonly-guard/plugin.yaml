name: readonly-guard

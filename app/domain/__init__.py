"""Values and decisions. Nothing here does IO."""

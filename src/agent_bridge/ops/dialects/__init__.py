"""Operations that only dialects call. They are not in the catalog, so they have no command and no route."""

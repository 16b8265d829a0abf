"""`gpuwarden console`: read-only pages over live/, offline/ and audit/."""

package controlplane

// reserve does nothing. APFS writes each change to a new block, so reserving blocks cannot help.
func reserve(string, int64) {}

package pgtest

import "os"

// Soak reports whether tests should run their long forms. `make soak` sets the variable.
func Soak() bool { return os.Getenv("PGTEMP_SOAK") != "" }

// ShortOrSoak chooses between a test's short form and its long one.
func ShortOrSoak[T any](short, soak T) T {
	if Soak() {
		return soak
	}
	return short
}

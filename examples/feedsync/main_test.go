package main

import (
	"testing"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output:
	// read 3 lines
	// products: {Inserted:3 Updated:0 Deleted:0 Skipped:0}; new tags: 3
	// read 3 lines
	// line 3 rejected: "cheap" is not a price
	// products: {Inserted:1 Updated:1 Deleted:1 Skipped:1}; new tags: 2
}

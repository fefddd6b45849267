package main

import (
	"testing"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Unordered output:
	// pgtemp.events kind=hit 2
	// pgtemp.events kind=miss 1
}

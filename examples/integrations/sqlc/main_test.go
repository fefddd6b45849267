package main

import (
	"testing"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output:
	// [{fig 5} {plum 1}]
	// [{pear 6} {plum 1}]
}

package pool

import (
	"fmt"
	"strconv"
	"strings"
)

// fingerprintDigits is the width of the largest uint64.
const fingerprintDigits = 20

func tableName(fingerprint uint64, slot int) string {
	return fmt.Sprintf("t_%0*d%d", fingerprintDigits, fingerprint, slot)
}

// ParseName reads an identifier that starts with a pooled table's name: the
// name itself, a lease name (t_N_l17), or a name the server derived from it
// (t_N_pkey). The lease ID is zero unless it is a lease name.
func ParseName(identifier string) (table string, lease uint64, ok bool) {
	rest, ok := strings.CutPrefix(identifier, "t_")
	suffix := strings.TrimLeft(rest, "0123456789")
	if !ok || len(rest)-len(suffix) <= fingerprintDigits || (suffix != "" && suffix[0] != '_') {
		return "", 0, false
	}
	if id, isLease := strings.CutPrefix(suffix, "_l"); isLease {
		if n, err := strconv.ParseUint(id, 10, 64); err == nil {
			lease = n
		}
	}
	return identifier[:len(identifier)-len(suffix)], lease, true
}

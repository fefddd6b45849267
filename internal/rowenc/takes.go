package rowenc

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// IsNumber reports whether a name from Infer is that of a number, or of an array of numbers.
func IsNumber(inferred string) bool {
	return hasFraction(inferred) || strings.HasPrefix(inferred, "int") && !strings.HasPrefix(inferred, "interval")
}

// MayHaveFraction reports whether a Go type is a float or a decimal.
func MayHaveFraction(t reflect.Type) bool { return t != nil && hasFraction(Infer(t)) }

func hasFraction(inferred string) bool {
	return strings.HasPrefix(inferred, "float") || strings.HasPrefix(inferred, "numeric")
}

// Takes reports whether values of a Go type can travel as a type that the server suggests. If
// not, they are better off with their inferred type, and with the server's own conversions.
func Takes(types *pgtype.Map, t reflect.Type, wire Wire) bool {
	if t == nil {
		return true
	}
	t = indirect(t)
	inferred := Infer(t)
	scalar := wire.OID
	element := arrayElement(types, wire.OID)
	if element != nil {
		scalar = element.OID
	}
	switch {
	case inferred == "" || inferred == "text" || inferred == "text[]":
		return true
	case hasFraction(inferred) && IsInteger(scalar):
		return false // the fraction would be lost
	case IsText(wire.OID) || wire.OID == 0:
		return hasOwnText(t, inferred)
	case isValuer(t):
		return true
	}
	return types.PlanEncode(wire.OID, pgtype.BinaryFormatCode, reflect.Zero(t).Interface()) != nil
}

// hasOwnText reports whether values of a Go type say what they are as text. A time.Time does
// not: pgx would send it as Go prints it, which the server cannot read back.
func hasOwnText(t reflect.Type, inferred string) bool {
	if isValuer(t) {
		_, isString := stored(reflect.New(t)).(string)
		return isString || inferred == "bytea" || inferred == "uuid"
	}
	prints := t.Implements(reflect.TypeFor[fmt.Stringer]()) && inferred != "timestamptz"
	return prints || isByteList(t) && inferred != "uuid"
}

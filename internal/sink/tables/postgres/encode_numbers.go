package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
)

// Some types are lists of numbers, which the server rounds or wraps around as it reads them.

const oidVectorOID, tsvectorOID = 30, 3614

var geometricTypes = []uint32{
	pgtype.PointOID, pgtype.LineOID, pgtype.LsegOID, pgtype.BoxOID, pgtype.PathOID, pgtype.PolygonOID, pgtype.CircleOID,
}

// unsignedBits has the size of each of a type's numbers. The last is also that of any more.
var unsignedBits = map[uint32][]int{
	pgtype.OIDOID: {32}, pgtype.XIDOID: {32}, pgtype.CIDOID: {32}, pgtype.XID8OID: {64}, pgtype.TIDOID: {32, 16}, oidVectorOID: {32},
}

var listedNumber = regexp.MustCompile(`[^\s,()\[\]{}<>]+`)

// plainUnsigned checks and rewrites each number, as the server may read 010 as octal.
func plainUnsigned(text []byte, oid uint32) (plain []byte, err error) {
	bits := unsignedBits[oid]
	number := func(word []byte) []byte {
		n, bad := strconv.ParseUint(strings.TrimPrefix(string(word), "+"), 10, bits[0])
		if bad != nil {
			err = fmt.Errorf("is not a whole number from 0 to %d", uint64(1)<<bits[0]-1)
		}
		if len(bits) > 1 {
			bits = bits[1:]
		}
		return strconv.AppendUint(nil, n, 10)
	}
	if oid == pgtype.TIDOID || oid == oidVectorOID {
		plain = listedNumber.ReplaceAllFunc(text, number)
	} else {
		plain = number([]byte(strings.TrimSpace(string(text))))
	}
	return plain, err
}

// checkShape refuses a coordinate that a float8 doesn't give back.
func checkShape(text []byte, oid uint32) error {
	var numbers []float64
	for _, word := range listedNumber.FindAll(text, -1) {
		n, err := change.Value{Kind: change.String, Text: word}.Float(64)
		if err != nil {
			return err
		}
		numbers = append(numbers, n)
	}
	if oid == pgtype.LineOID && len(numbers) == 4 && !lineKeeps(numbers[0], numbers[1], numbers[2], numbers[3]) {
		return errors.New("is two points of a line whose coefficients would be rounded: send it as {A,B,C}")
	}
	return nil
}

// floatLists has the size of the floats in pgvector's types and in cube. No check serves all of
// an extension's types: reading a value back can't tell one that was rounded from one that was rewritten.
var floatLists = map[string]int{"vector": 32, "sparsevec": 32, "halfvec": 16, "cube": 64}

// checkFloats refuses a number that a float of that size doesn't give back.
// It uses no regular expression, as a vector has thousands of numbers.
func checkFloats(text []byte, bits int) error {
	text, _, _ = bytes.Cut(text, []byte("/")) // a sparse vector ends in its length
	for word := range bytes.FieldsFuncSeq(text, func(c rune) bool {
		return c == ',' || c == '(' || c == ')' || c == '[' || c == ']' || c == '{' || c == '}'
	}) {
		if word = bytes.TrimSpace(word[bytes.IndexByte(word, ':')+1:]); len(word) == 0 { // less a sparse vector's index
			continue
		}
		n, err := change.Value{Kind: change.String, Text: word}.Float(max(bits, 32))
		if err != nil {
			return err
		}
		if bits == 16 && !isHalf(n) {
			return change.ErrRounded
		}
	}
	return nil
}

// isHalf reports that 16 bits hold n exactly. A halfvec prints its numbers as float32s, so it gives back no others.
func isHalf(n float64) bool {
	const precision, minExponent = 11, -13
	_, exponent := math.Frexp(n)
	steps := math.Ldexp(n, precision-max(exponent, minExponent))
	return steps == math.Trunc(steps) // the server refuses one that is too large
}

// lexeme matches a word of a tsvector, and its positions.
var lexeme = regexp.MustCompile(`(?s)(?:'(?:''|\\.|[^'\\])*'|(?:\\.|\S)(?:\\.|[^\s:\\])*)(?::(\S+))?`)

// checkPositions refuses what the server would clamp or drop in a tsvector.
func checkPositions(text []byte) error {
	const maxPosition, maxPositions = 16383, 256
	for _, word := range lexeme.FindAllSubmatch(text, -1) {
		positions := strings.FieldsFunc(string(word[1]), func(c rune) bool { return c < '0' || c > '9' })
		tooFar := func(position string) bool {
			n, err := strconv.Atoi(position)
			return err != nil || n > maxPosition
		}
		if len(positions) > maxPositions || slices.ContainsFunc(positions, tooFar) {
			return fmt.Errorf("has a position past %d, or more than %d for a word", maxPosition, maxPositions)
		}
	}
	return nil
}

// lineKeeps reports whether both points are on the line that the server makes of them.
func lineKeeps(x1, y1, x2, y2 float64) bool {
	// The server takes coordinates that are this close for equal.
	near := func(a, b float64) bool { return max(a-b, b-a) <= 1e-6 }
	switch {
	case near(x1, x2):
		return x1 == x2
	case near(y1, y2):
		return y1 == y2
	}
	slope := (y1 - y2) / (x1 - x2)
	var shown [6]*big.Rat // as they are printed
	for i, n := range [...]float64{slope, y1 - float64(slope*x1), x1, y1, x2, y2} {
		var finite bool
		if shown[i], finite = new(big.Rat).SetString(strconv.FormatFloat(n, 'g', -1, 64)); !finite {
			return false
		}
	}
	on := func(x, y *big.Rat) bool { return x.Add(x.Mul(x, shown[0]), shown[1]).Cmp(y) == 0 }
	return on(shown[2], shown[3]) && on(shown[4], shown[5])
}

package change

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// The functions here take JSON and a place in it, and give the place after what they skip.

// at gives 0 past the end, which is valid nowhere in JSON.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func unexpected(data []byte, i int) error {
	if i >= len(data) {
		return fmt.Errorf("it ends too soon, at byte %d", i)
	}
	return fmt.Errorf("invalid character %+q at byte %d", data[i:i+1], i)
}

func skipSpace(data []byte, i int) int {
	for i < len(data) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\r' || data[i] == '\t') {
		i++
	}
	return i
}

// skipPlain skips the ASCII that stands for itself in a string.
func skipPlain(data []byte, i int) int {
	const each = 0x0101010101010101
	for ; i+8 <= len(data); i += 8 {
		// A byte that is too small borrows, and so sets its top bit.
		word := binary.LittleEndian.Uint64(data[i:])
		if others := (word | (word - ' '*each) | ((word ^ '"'*each) - each) | ((word ^ '\\'*each) - each)) & (0x80 * each); others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] < 0x80 && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

func skipWord(data []byte, i int) (int, error) {
	for _, word := range [...]string{"null", "true", "false"} {
		if end := i + len(word); end <= len(data) && string(data[i:end]) == word {
			return end, nil
		}
	}
	return 0, unexpected(data, i)
}

func skipDigits(data []byte, i int) (int, error) {
	start := i
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return 0, unexpected(data, i)
	}
	return i, nil
}

func skipNumber(data []byte, i int) (_ int, err error) {
	if at(data, i) == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else {
		i, err = skipDigits(data, i)
	}
	if err == nil && at(data, i) == '.' {
		i, err = skipDigits(data, i+1)
	}
	if err == nil && at(data, i)|0x20 == 'e' {
		if i++; at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		i, err = skipDigits(data, i)
	}
	return i, err
}

package change

import (
	"bytes"
	"errors"
	"time"
)

// ErrNotISO is the error of a date or time in any other form: 01/02/2031 has two meanings.
var ErrNotISO = errors.New("is not an ISO 8601 date or time")

// Moment is a date, a time of day or both, as written.
type Moment struct {
	HasDate, HasTime, HasZone bool
	// Days counts from 1970-01-01.
	Days int64
	// Nanos counts from midnight; digits past the ninth are cut.
	Nanos int64
	// Zone is in seconds east of UTC.
	Zone int
}

// ParseMoment reads ISO 8601 text, also with a space for the T, and with
// PostgreSQL's " BC". The standard library's parser can't tell which parts were
// there, and stops at the year 9999.
func ParseMoment(text []byte) (m Moment, err error) {
	text, bc := bytes.CutSuffix(text, []byte(" BC"))
	s := scanner{rest: text}
	if m.HasDate = len(text) < 3 || text[2] != ':'; m.HasDate {
		if m.Days = s.date(bc); string(s.rest) == "Z" { // as Java writes a date in UTC
			s.skip('Z')
		}
	} else if bc {
		return m, ErrNotISO
	}
	if m.HasTime = !m.HasDate || s.skip('T') || s.skip(' ') || s.skip('t'); m.HasTime {
		m.Nanos = s.clock()
		if m.HasZone = len(s.rest) > 0; m.HasZone {
			m.Zone = s.zone()
		}
	}
	if s.failed || len(s.rest) > 0 {
		return m, ErrNotISO
	}
	return m, nil
}

type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) skip(c byte) bool {
	if len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) need(c byte) { s.failed = !s.skip(c) || s.failed }

func (s *scanner) atDigit() bool { return len(s.rest) > 0 && s.rest[0] >= '0' && s.rest[0] <= '9' }

func (s *scanner) number(minDigits, maxDigits, limit int) (n int) {
	digits, rest := 0, s.rest
	for ; digits < min(maxDigits, len(rest)) && rest[digits]-'0' <= 9; digits++ {
		n = n*10 + int(rest[digits]-'0')
	}
	s.rest = rest[digits:]
	s.failed = s.failed || digits < minDigits || n > limit
	return n
}

func (s *scanner) date(bc bool) int64 {
	s.skip('+')
	year := s.number(4, 7, 9_999_999)
	s.need('-')
	month := time.Month(s.number(2, 2, 12))
	s.need('-')
	day := s.number(2, 2, 31)
	if bc {
		s.failed = s.failed || year == 0
		year = 1 - year
	}
	t := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	s.failed = s.failed || month == 0 || day == 0 || day > 28 && t.Day() != day
	return t.Unix() / (24 * 60 * 60)
}

func (s *scanner) clock() int64 {
	seconds := s.number(2, 2, 24) * 3600
	s.need(':')
	seconds += s.number(2, 2, 59) * 60
	nanos := int64(0)
	if s.skip(':') {
		seconds += s.number(2, 2, 59)
		if s.skip('.') || s.skip(',') {
			before := len(s.rest)
			nanos = int64(s.number(1, 9, 1e9))
			for range 9 - (before - len(s.rest)) {
				nanos *= 10
			}
			for s.atDigit() {
				s.rest = s.rest[1:]
			}
		}
	}
	nanos += int64(seconds) * 1e9
	s.failed = s.failed || nanos > int64(24*time.Hour)
	return nanos
}

func (s *scanner) zone() int {
	if s.skip(' '); s.skip('Z') || s.skip('z') {
		return 0
	}
	sign := -1
	if !s.skip('-') {
		sign = 1
		s.need('+')
	}
	seconds := s.number(2, 2, 15) * 3600
	if s.skip(':') || s.atDigit() {
		seconds += s.number(2, 2, 59) * 60
	}
	if s.skip(':') {
		seconds += s.number(2, 2, 59)
	}
	return sign * seconds
}

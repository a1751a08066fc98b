package postgres

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/foz-stream/foz/internal/model/change"
)

// PostgreSQL counts days from 2000-01-01, within these bounds.
const (
	epochDays                           = 10957
	firstDay, lastDay, lastTimestampDay = -2451545, 2145031948, 106751982
	microsPerDay                        = 24 * 60 * 60 * 1_000_000
)

// micros is the time of day, cut to the column's precision; the server would round.
func micros(m change.Moment, typmod int32) int64 {
	unit := int64(1)
	for digits := int32(6); typmod >= 0 && digits > typmod; digits-- {
		unit *= 10
	}
	return m.Nanos / 1000 / unit * unit
}

func infinity(v change.Value) (sign int) {
	if f, _ := v.Special(); math.IsInf(f, 0) {
		return int(math.Copysign(1, f))
	}
	return 0
}

func encodeDate(dst []byte, v change.Value, _ int32, f encoding) ([]byte, error) {
	if sign := infinity(v); sign != 0 {
		return appendInfinity(dst, sign, 4, f), nil
	}
	m, err := v.Moment(change.Date)
	days := m.Days - epochDays
	switch {
	case err != nil:
		return nil, err
	case days < firstDay || days > lastDay:
		return nil, change.ErrRange
	case f.text:
		return appendTimestampText(dst, days, 0), nil
	}
	return binary.BigEndian.AppendUint32(dst, uint32(days)), nil
}

// encodeTimestamp takes a time with no offset as UTC, whatever the server's zone.
func encodeTimestamp(family change.Family) encoder {
	return func(dst []byte, v change.Value, typmod int32, f encoding) ([]byte, error) {
		if sign := infinity(v); sign != 0 {
			return appendInfinity(dst, sign, 8, f), nil
		}
		m, err := v.Moment(family)
		days, clock := m.Days-epochDays, micros(m, typmod)-int64(m.Zone)*1e6
		switch {
		case err != nil:
			return nil, err
		case days < firstDay-1 || days > lastTimestampDay+1 ||
			days*microsPerDay+clock < firstDay*microsPerDay || days*microsPerDay+clock >= (lastTimestampDay+1)*microsPerDay:
			return nil, change.ErrRange
		case f.text:
			return appendTimestampText(dst, days, clock), nil
		}
		return binary.BigEndian.AppendUint64(dst, uint64(days*microsPerDay+clock)), nil
	}
}

func encodeTime(family change.Family) encoder {
	return func(dst []byte, v change.Value, typmod int32, f encoding) ([]byte, error) {
		m, err := v.Moment(family)
		clock := micros(m, typmod)
		switch {
		case err != nil:
			return nil, err
		case f.text:
			sign, zone := '+', int64(m.Zone)
			if zone < 0 {
				sign, zone = '-', -zone
			}
			return fmt.Appendf(dst, "%s.%06d%c%s", clockText(clock/1e6), clock%1e6, sign, clockText(zone)), nil
		}
		if dst = binary.BigEndian.AppendUint64(dst, uint64(clock)); family == change.TimeOfDayTZ {
			dst = binary.BigEndian.AppendUint32(dst, uint32(-m.Zone))
		}
		return dst, nil
	}
}

func clockText(seconds int64) string {
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

func appendTimestampText(dst []byte, days, clock int64) []byte {
	t := time.Unix((days+epochDays)*(microsPerDay/1e6), clock*1000).UTC()
	year, era := t.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	return fmt.Appendf(dst, "%04d-%s+00%s", year, t.Format("01-02 15:04:05.000000"), era)
}

// appendInfinity writes the largest or smallest integer of that many bytes.
func appendInfinity(dst []byte, sign, size int, f encoding) []byte {
	text, bits := "infinity", uint64(math.MaxInt64)
	if sign < 0 {
		text, bits = "-infinity", bits+1
	}
	if f.text {
		return append(dst, text...)
	}
	return append(dst, binary.BigEndian.AppendUint64(nil, bits)[:size]...)
}

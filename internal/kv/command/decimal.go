package command

import (
	"bytes"
	"math"
	"math/big"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// Redis adds in x86's long double, and prints so many places.
const (
	longDoubleBits = 64
	decimalPlaces  = 17
	// maxDecimalText is Redis's limit. Exact parsing takes the square of the length.
	maxDecimalText = 5<<10 - 1
)

func parseDecimal(text []byte) (float64, bool) {
	if len(text) > maxDecimalText {
		return 0, false
	}
	return resp.ParseFloat(text)
}

// addDecimals takes two that parseDecimal has read. It reports false if the sum is not finite.
func addDecimals(current, increment []byte) ([]byte, bool) {
	sum := new(big.Float).SetPrec(longDoubleBits)
	for _, text := range [][]byte{current, increment} {
		rough, _ := resp.ParseFloat(text)
		if math.IsInf(rough, 0) {
			return nil, false
		}
		exact, _, err := big.ParseFloat(string(text), 10, longDoubleBits, big.ToNearestEven)
		if err != nil || rough == 0 { // it is hexadecimal
			exact = big.NewFloat(rough)
		}
		sum.Add(sum, exact)
	}
	if rough, _ := sum.Float64(); math.IsInf(rough, 0) {
		return nil, false
	}
	text := bytes.TrimSuffix(bytes.TrimRight(sum.Append(nil, 'f', decimalPlaces), "0"), []byte("."))
	if string(text) == "-0" {
		text = text[1:]
	}
	return text, true
}

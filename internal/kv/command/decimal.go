package command

import (
	"bytes"
	"math"
	"math/big"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// Redis adds decimals as x86 long doubles, and prints 17 places.
const (
	longDoubleBits = 64
	decimalPlaces  = 17
	// maxDecimalText is Redis's limit. It matters because exact parsing takes quadratic time.
	maxDecimalText = 5<<10 - 1
)

func parseDecimal(text []byte) (float64, bool) {
	if len(text) > maxDecimalText {
		return 0, false
	}
	return resp.ParseFloat(text)
}

// addDecimals adds two numbers that parseDecimal has accepted. It reports false if the sum is not finite.
func addDecimals(current, increment []byte) ([]byte, bool) {
	sum := new(big.Float).SetPrec(longDoubleBits)
	for _, text := range [][]byte{current, increment} {
		rough, _ := resp.ParseFloat(text)
		if math.IsInf(rough, 0) {
			return nil, false
		}
		exact, _, err := big.ParseFloat(string(text), 10, longDoubleBits, big.ToNearestEven)
		if err != nil || rough == 0 { // The text is hexadecimal, or zero.
			exact = big.NewFloat(rough)
		}
		sum.Add(sum, exact)
	}
	if rough, _ := sum.Float64(); math.IsInf(rough, 0) {
		return nil, false
	}
	text := trimZeros(sum.Append(nil, 'f', decimalPlaces))
	if string(text) == "-0" {
		text = text[1:]
	}
	return text, true
}

// trimZeros removes the zeros that end a decimal fraction, and the point if nothing is left after it.
func trimZeros(text []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
}

package trace

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

var plainNumber = strings.NewReplacer(",", ".", "\u2212", "-")

// parseInteger also takes whole numbers that passed through a float, such as 3.0.
func parseInteger(name, text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	x, err := strconv.ParseFloat(plainNumber.Replace(text), 64)
	if err != nil || x != math.Trunc(x) || math.Abs(x) >= 1<<53 {
		return 0, fmt.Errorf("%s is %.40q; write a whole number, or remove the line", name, text)
	}
	return int64(x), nil
}

func parseWeight(text string) (float32, error) {
	x, err := strconv.ParseFloat(plainNumber.Replace(text), 32)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, fmt.Errorf("weight is %.40q; write a finite number, or remove all weights to make them equal", text)
	}
	return float32(x), nil
}

package model

import "math"

// exp stands in for math.Exp, whose last bit depends on the processor. Its
// relative error is under 1e-9, far below a float32's, and it clamps x to ±700.
func exp(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	x = min(max(x, -700), 700)
	n := math.Floor(float64(x*math.Log2E) + 0.5)
	r := x - float64(n*math.Ln2)
	// This is the Taylor series to r^8, in pairs of terms that the processor can compute in parallel.
	r2 := float64(r * r)
	r4 := float64(r2 * r2)
	low := (1 + r) + float64(r2*(1.0/2+float64(r*(1.0/6))))
	high := (1.0/24 + float64(r*(1.0/120))) + float64(r2*(1.0/720+float64(r*(1.0/5040))))
	series := low + float64(r4*(high+float64(r4*(1.0/40320))))
	return float64(series * math.Float64frombits(uint64(n+1023)<<52))
}

// softplus is log(1 + e^x), to within 1e-9 of its value, and the same on every processor.
func softplus(x float64) float64 {
	// log(1+t) is 2 atanh(z), whose series converges fast, as z is at most 1/3.
	t := exp(-math.Abs(x))
	z := t / (2 + t)
	square, series := float64(z*z), 0.0
	for power := 21.0; power > 0; power -= 2 {
		series = 1/power + float64(square*series)
	}
	return max(x, 0) + float64(2*z*series)
}

package cpu

// eachVersion runs body once for each version that this processor has.
func eachVersion[T runner[T]](t T, body func(T)) {
	hasAVX2 := useAVX2
	defer func() { useAVX2 = hasAVX2 }()
	if hasAVX2 {
		t.Run("avx2", body)
	}
	useAVX2 = false
	t.Run("portable", body)
}

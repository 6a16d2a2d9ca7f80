//go:build !amd64

package cpu

func eachVersion[T runner[T]](t T, body func(T)) {
	t.Run("portable", body)
}

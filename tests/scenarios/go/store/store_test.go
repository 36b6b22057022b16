package store

import (
	"bytes"
	"syscall"
	"testing"
	"time"
)

var kept []byte

func wait(seconds float64) { time.Sleep(time.Duration(seconds * float64(time.Second))) }

func TestSmall(t *testing.T) { wait(0.5) }

func TestBig(t *testing.T) {
	wait(0.3)
	kept = bytes.Repeat([]byte{1}, 120<<20)
	wait(0.4)
}

func TestFails(t *testing.T) { t.Run("case", func(t *testing.T) { t.Fail() }) }
func TestSkips(t *testing.T) { t.Skip() }

func TestKilled(t *testing.T) {
	wait(0.7)
	syscall.Kill(syscall.Getpid(), syscall.SIGKILL)
}

func TestHangs(t *testing.T) { wait(600) }

func TestTogetherWaits(t *testing.T) {
	t.Parallel()
	wait(600)
}

func TestTogetherDies(t *testing.T) {
	t.Parallel()
	TestKilled(t)
}

package net

import (
	"testing"
	"time"
)

func TestSmall(t *testing.T) { time.Sleep(time.Second) }

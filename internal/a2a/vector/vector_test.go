package vector

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"plateau/internal/testenv"
)

// guarded is an aligned row, with a block behind it that no kernel may touch.
func guarded(size int) []byte {
	memory := make([]byte, size+2*Block)
	return memory[-uintptr(unsafe.Pointer(&memory[0]))%64:][: size : size+Block]
}

func overran(row []byte) bool { return !bytes.Equal(row[len(row):cap(row)], make([]byte, Block)) }

func noise(t *rapid.T, size int) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], rapid.Uint64().Draw(t, "seed"))
	random := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(random) // it never fails
	return random
}

func bf16(bits uint16) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) }

func e4m3(code byte) float64 {
	exponent, mantissa := int(code>>3&15), float64(code&7)
	if exponent > 0 {
		mantissa += 8
	}
	return math.Copysign(math.Ldexp(mantissa, max(exponent, 1)-10), -float64(code>>7)+0.5)
}

func eachSet(t *testing.T, test func(*testing.T, Kernels)) {
	for _, k := range Available() {
		t.Run(k.Name, func(t *testing.T) { test(t, k) })
	}
}

func TestScatterFillsEachTargetAndNoMore(t *testing.T) {
	eachSet(t, func(t *testing.T, k Kernels) {
		testenv.Property(t, func(t *rapid.T) {
			size := Block * rapid.IntRange(1, 3).Draw(t, "blocks")
			row := noise(t, size)
			targets := make([][]byte, rapid.IntRange(1, 9).Draw(t, "targets"))
			for i := range targets {
				targets[i] = guarded(size)
			}
			k.Scatter(targets, row, rapid.Bool().Draw(t, "stream"))
			for i, target := range targets {
				if !bytes.Equal(target, row) || overran(target) {
					t.Fatalf("target %d is wrong", i)
				}
			}
		})
	})
}

func TestSumsAreRoundedOnceToEven(t *testing.T) {
	eachSet(t, func(t *testing.T, k Kernels) {
		testenv.Property(t, func(t *rapid.T) {
			values, fp8 := Block/2*rapid.IntRange(1, 2).Draw(t, "blocks"), rapid.Bool().Draw(t, "fp8")
			rows, want := make([][]byte, rapid.IntRange(1, 4).Draw(t, "rows")), make([]float64, values)
			for r := range rows {
				for i, random := 0, noise(t, 2*values); i < values; i++ {
					if bits := binary.LittleEndian.Uint16(random[2*i:]); fp8 {
						rows[r], want[i] = append(rows[r], byte(bits)), want[i]+e4m3(byte(bits))
					} else {
						bits = bits&0x83ff | 0x3c00 // exponents near enough for float32 to add exactly
						rows[r], want[i] = binary.LittleEndian.AppendUint16(rows[r], bits), want[i]+bf16(bits)
					}
				}
			}
			sum := guarded(2 * values)
			map[bool]func([]byte, [][]byte, bool){false: k.Sum, true: k.SumFP8}[fp8](sum, rows, rapid.Bool().Draw(t, "stream"))
			for i, exact := range want {
				fraction, exponent := math.Frexp(exact)
				if got := bf16(binary.LittleEndian.Uint16(sum[2*i:])); got != math.Ldexp(math.RoundToEven(fraction*256), exponent-8) || overran(sum) {
					t.Fatalf("value %d is %v, for a sum of %v", i, got, exact)
				}
			}
		})
	})
}

func TestEveryValueIsEncodedAsTheNearestFP8(t *testing.T) {
	var values, want []byte
	for bits := range uint16(0x7f81) { // from zero to infinity
		nearest, value := byte(0), min(bf16(bits), 448)
		if len(want) > 0 {
			nearest = want[len(want)-2]
		}
		if below, above := value-e4m3(nearest), e4m3(nearest+1)-value; above < below || above == below && nearest%2 == 1 {
			nearest++
		}
		values = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(values, bits), bits|0x8000)
		want = append(want, nearest, nearest|0x80)
	}
	values, want = values[4:], want[2:] // whole blocks
	eachSet(t, func(t *testing.T, k Kernels) {
		encoded := guarded(len(want))
		k.EncodeFP8(encoded, values)
		for i := range want {
			if encoded[i] != want[i] || overran(encoded) {
				t.Fatalf("%v became %#x, want %#x", bf16(binary.LittleEndian.Uint16(values[2*i:])), encoded[i], want[i])
			}
		}
	})
}

func TestArmKernelsUnderAnEmulator(t *testing.T) {
	if runtime.GOARCH == "arm64" {
		t.Skip("they have just run")
	}
	command := exec.Command("go", "test", "-v", "-exec", testenv.Need(t, "PLATEAU_TEST_QEMU"), ".")
	command.Env = append(command.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil || strings.Count(string(output), "/neon (") != 3 {
		t.Fatalf("%v\n%s", err, output)
	}
}

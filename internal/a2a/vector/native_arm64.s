#include "textflag.h"

// Go's assembler has no names for these. Their operands are register numbers, the result last.
#define FADD4(m, n, d) WORD $(0x4e20d400 | m<<16 | n<<5 | d)
#define FMUL4(m, n, d) WORD $(0x6e20dc00 | m<<16 | n<<5 | d)
#define SSHLL_BY_4(n, d) WORD $(0x0f0ca400 | n<<5 | d)
#define SSHLL2_BY_4(n, d) WORD $(0x4f0ca400 | n<<5 | d)

#define SPLAT(value, v) \
	MOVD $(value), R9; VDUP R9, v.S4

// ARGUMENTS finds the single row from R0 to R1, and the list of rows from R2 to R3.
#define ARGUMENTS(row, length, list, count) \
	MOVD row, R0; MOVD length, R1; MOVD list, R2; MOVD count, R3; \
	ADD R0, R1; ADD R3<<1, R3, R3; ADD R3<<3, R2, R3; MOVD ZR, R4

// A register of bf16 values is added as two of float32: its even and its odd values. The loads take
// the row in R6.
#define LOAD_BF16 \
	VLD1 (R6), [V4.B16, V5.B16]

#define LOAD_FP8 \
	VLD1 (R6), [V5.B16]; SSHLL_BY_4(5, 4); SSHLL2_BY_4(5, 5); \
	VAND V7.B16, V4.B16, V4.B16; VAND V7.B16, V5.B16, V5.B16

#define UNSCALED

#define SCALED \
	FMUL4(11, 0, 0); FMUL4(11, 1, 1); FMUL4(11, 2, 2); FMUL4(11, 3, 3)

#define ACCUMULATE(v, even, odd) \
	VSHL $16, v.S4, V6.S4; FADD4(6, even, even); \
	VAND V8.B16, v.B16, V6.B16; FADD4(6, odd, odd)

// ROUND drops low bits, to the nearest and on a tie to even. V9 holds 1, and V10 just under half of what is dropped.
#define ROUND(dropped, v) \
	VUSHR $dropped, v.S4, V6.S4; VAND V9.B16, V6.B16, V6.B16; \
	VADD V10.S4, v.S4, v.S4; VADD V6.S4, v.S4, v.S4; VUSHR $dropped, v.S4, v.S4

#define NARROW(dropped, even, odd) \
	ROUND(dropped, even); ROUND(dropped, odd); VSLI $16, odd.S4, even.S4

#define SUM(LOAD, step, SCALE) \
	ARGUMENTS(sum_base+0(FP), sum_len+8(FP), rows_base+24(FP), rows_len+32(FP)); \
	SPLAT(0x87f087f0, V7); SPLAT(0xffff0000, V8); SPLAT(1, V9); SPLAT(0x7fff, V10); SPLAT(0x7b800000, V11); \
block: \
	VMOVI $0, V0.B16; VMOVI $0, V1.B16; VMOVI $0, V2.B16; VMOVI $0, V3.B16; \
	MOVD R2, R5; \
row: \
	MOVD.P 24(R5), R6; ADD R4, R6; \
	LOAD; ACCUMULATE(V4, 0, 2); ACCUMULATE(V5, 1, 3); \
	CMP R3, R5; BLO row; \
	SCALE; NARROW(16, V0, V2); NARROW(16, V1, V3); \
	VST1.P [V0.B16, V1.B16], 32(R0); \
	ADD $step, R4; CMP R1, R0; BLO block; \
	RET

TEXT ·scatterNEON(SB), NOSPLIT, $0-49
	ARGUMENTS(row_base+24(FP), row_len+32(FP), targets_base+0(FP), targets_len+8(FP))

block:
	VLD1.P 64(R0), [V0.B16, V1.B16, V2.B16, V3.B16]
	VLD1.P 64(R0), [V4.B16, V5.B16, V6.B16, V7.B16]
	MOVD   R2, R5

target:
	MOVD.P 24(R5), R6
	ADD    R4, R6
	VST1.P [V0.B16, V1.B16, V2.B16, V3.B16], 64(R6)
	VST1   [V4.B16, V5.B16, V6.B16, V7.B16], (R6)
	CMP    R3, R5
	BLO    target
	ADD    $128, R4
	CMP    R1, R0
	BLO    block
	RET

TEXT ·sumNEON(SB), NOSPLIT, $0-49
	SUM(LOAD_BF16, 32, UNSCALED)

TEXT ·sumFP8NEON(SB), NOSPLIT, $0-49
	SUM(LOAD_FP8, 16, SCALED)

// ENCODE turns each bf16 value into its e4m3 code, in the low byte.
#define ENCODE(v) \
	VAND V7.B16, v.B16, V3.B16; VUMIN V12.H8, V3.H8, V3.H8; \
	VSHL $16, V3.S4, V2.S4; VAND V8.B16, V3.B16, V3.B16; \
	FMUL4(11, 2, 2); FMUL4(11, 3, 3); NARROW(20, V2, V3); \
	VUSHR $15, v.H8, v.H8; VSHL $7, v.H8, v.H8; VORR V2.B16, v.B16, v.B16

TEXT ·encodeFP8NEON(SB), NOSPLIT, $0-48
	MOVD encoded_base+0(FP), R0
	MOVD values_base+24(FP), R1
	MOVD values_len+32(FP), R2
	SPLAT(0x7fff7fff, V7)
	SPLAT(0xffff0000, V8)
	SPLAT(1, V9)
	SPLAT(0x7ffff, V10)
	SPLAT(0x03800000, V11)
	SPLAT(0x43e043e0, V12)
	B    test

block:
	VLD1.P 32(R1), [V0.B16, V1.B16]
	ENCODE(V0)
	ENCODE(V1)
	VUZP1  V1.B16, V0.B16, V0.B16
	VST1.P [V0.B16], 16(R0)

test:
	SUBS $32, R2
	BGE  block
	RET

TEXT ·Pause(SB), NOSPLIT, $0-0
	YIELD
	RET

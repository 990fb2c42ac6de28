#include "textflag.h"

// The bodies below are written once, for registers V0 to V11 of WIDTH bytes, and take two registers of
// a row at a time. A register of bf16 values is added as two of float32: its even and its odd values.

#define SPLAT(value, x, v) \
	MOVL $(value), AX; VMOVD AX, x; VPBROADCASTD x, v

// ARGUMENTS finds the single row in DI with its length in CX, and the list of rows from SI to R8.
#define ARGUMENTS(row, length, list, count) \
	MOVQ row, DI; MOVQ length, CX; MOVQ list, SI; MOVQ count, R8; \
	LEAQ (R8)(R8*2), R8; LEAQ (SI)(R8*8), R8; \
	MOVBLZX stream+48(FP), R9; XORL BX, BX

#define SCATTER_WITH(STORE, block, target) \
block: \
	VMOVUPS (DI)(BX*1), V0; VMOVUPS WIDTH(DI)(BX*1), V1; \
	MOVQ SI, DX; \
target: \
	MOVQ (DX), AX; \
	STORE V0, (AX)(BX*1); STORE V1, WIDTH(AX)(BX*1); \
	ADDQ $24, DX; CMPQ DX, R8; JB target; \
	ADDQ $(2*WIDTH), BX; CMPQ BX, CX; JB block; \
	VZEROUPPER; RET

#define SCATTER \
	ARGUMENTS(row_base+24(FP), row_len+32(FP), targets_base+0(FP), targets_len+8(FP)); \
	TESTL R9, R9; JNZ streamed; \
	SCATTER_WITH(VMOVUPS, cached, cachedTarget); \
	SCATTER_WITH(VMOVNTPS, streamed, streamedTarget)

// The loads take the row in AX at the offset R10.
#define LOAD_BF16 \
	VMOVUPS (AX)(R10*1), V4; VMOVUPS WIDTH(AX)(R10*1), V5

#define LOAD_FP8 \
	VPMOVSXBW (AX)(R10*1), V4; VPMOVSXBW (WIDTH/2)(AX)(R10*1), V5; \
	VPSLLW $4, V4, V4; VPSLLW $4, V5, V5; \
	VANDPS V7, V4, V4; VANDPS V7, V5, V5

#define UNSCALED

#define SCALED \
	VMULPS V11, V0, V0; VMULPS V11, V1, V1; VMULPS V11, V2, V2; VMULPS V11, V3, V3

#define ADD(v, even, odd) \
	VPSLLD $16, v, V6; VADDPS V6, even, even; \
	VANDPS V8, v, v; VADDPS v, odd, odd

// ROUND makes the dropped bits carry if they should. V9 holds 1, and V10 just under half of what is dropped.
#define ROUND(dropped, v) \
	VPSRLD $dropped, v, V6; VANDPS V9, V6, V6; VPADDD V10, v, v; VPADDD V6, v, v

#define NARROW(even, odd) \
	ROUND(16, even); ROUND(16, odd); \
	VPSRLD $16, even, even; VANDPS V8, odd, odd; VORPS odd, even, even

#define SUM(LOAD, step, SCALE) \
	ARGUMENTS(sum_base+0(FP), sum_len+8(FP), rows_base+24(FP), rows_len+32(FP)); \
	SPLAT(0x87f087f0, X7, V7); SPLAT(0xffff0000, X8, V8); SPLAT(1, X9, V9); \
	SPLAT(0x7fff, X10, V10); SPLAT(0x7b800000, X11, V11); \
	XORL R10, R10; \
block: \
	VXORPS X0, X0, X0; VXORPS X1, X1, X1; VXORPS X2, X2, X2; VXORPS X3, X3, X3; \
	MOVQ SI, DX; \
row: \
	MOVQ (DX), AX; \
	LOAD; ADD(V4, V0, V1); ADD(V5, V2, V3); \
	ADDQ $24, DX; CMPQ DX, R8; JB row; \
	SCALE; NARROW(V0, V1); NARROW(V2, V3); \
	TESTL R9, R9; JNZ streamed; \
	VMOVUPS V0, (DI)(BX*1); VMOVUPS V2, WIDTH(DI)(BX*1); \
	JMP next; \
streamed: \
	VMOVNTPS V0, (DI)(BX*1); VMOVNTPS V2, WIDTH(DI)(BX*1); \
next: \
	ADDQ $(step), R10; ADDQ $(2*WIDTH), BX; CMPQ BX, CX; JB block; \
	VZEROUPPER; RET

#include "avx2_amd64.h"

TEXT ·scatterAVX2(SB), NOSPLIT, $0-49
	SCATTER

TEXT ·sumAVX2(SB), NOSPLIT, $0-49
	SUM(LOAD_BF16, 2*WIDTH, UNSCALED)

TEXT ·sumFP8AVX2(SB), NOSPLIT, $0-49
	SUM(LOAD_FP8, WIDTH, SCALED)

// ENCODE turns each bf16 value into its e4m3 code, in the low byte.
#define ENCODE(v) \
	VANDPS V7, v, V2; VPMINUW V12, V2, V2; \
	VPSLLD $16, V2, V3; VANDPS V8, V2, V2; \
	VMULPS V11, V3, V3; VMULPS V11, V2, V2; \
	ROUND(20, V3); ROUND(20, V2); \
	VPSRLD $20, V3, V3; VPSRLD $20, V2, V2; VPSLLD $16, V2, V2; \
	VPSRLW $15, v, v; VPSLLW $7, v, v; VORPS V2, v, v; VORPS V3, v, v

#define V12 Y12

TEXT ·encodeFP8AVX2(SB), NOSPLIT, $0-48
	MOVQ encoded_base+0(FP), DI
	MOVQ values_base+24(FP), SI
	MOVQ values_len+32(FP), CX
	SPLAT(0x7fff7fff, X7, V7)
	SPLAT(0xffff0000, X8, V8)
	SPLAT(1, X9, V9)
	SPLAT(0x7ffff, X10, V10)
	SPLAT(0x03800000, X11, V11)
	SPLAT(0x43e043e0, X12, V12)
	JMP test

block:
	VMOVUPS (SI), V0
	VMOVUPS 32(SI), V1
	ENCODE(V0)
	ENCODE(V1)
	VPACKUSWB V1, V0, V0
	VPERMQ    $0xd8, V0, V0
	VMOVUPS   V0, (DI)
	ADDQ      $64, SI
	ADDQ      $32, DI

test:
	SUBQ $64, CX
	JGE  block
	VZEROUPPER
	RET

#include "avx512_amd64.h"

TEXT ·scatterAVX512(SB), NOSPLIT, $0-49
	SCATTER

TEXT ·sumAVX512(SB), NOSPLIT, $0-49
	SUM(LOAD_BF16, 2*WIDTH, UNSCALED)

TEXT ·sumFP8AVX512(SB), NOSPLIT, $0-49
	SUM(LOAD_FP8, WIDTH, SCALED)

TEXT ·Fence(SB), NOSPLIT, $0-0
	SFENCE
	RET

TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET

#include "go_asm.h"
#include "textflag.h"

#define PREFETCH_AHEAD 1024

// LINE copies the 64 bytes at an offset from BX, with the given store.
#define LINE(offset, store) \
	VMOVDQU offset(SI)(BX*1), Y0;      \
	VMOVDQU (offset+32)(SI)(BX*1), Y1; \
	store   Y0, offset(DI)(BX*1);      \
	store   Y1, (offset+32)(DI)(BX*1)

// func copyAVX2(dst, src *byte, n int)
TEXT ·copyAVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SUBQ $128, CX

	// The unaligned first and last stores overlap the aligned ones between.
	XORL BX, BX
	LINE(0, VMOVDQU)
	SUBQ DI, BX
	ANDQ $(const_cacheLine-1), BX
	JMP  more

	PCALIGN $32

step:
	LINE(0, VMOVDQA)
	LINE(64, VMOVDQA)
	ADDQ $128, BX

more:
	CMPQ BX, CX
	JLT  step

	MOVQ CX, BX
	LINE(0, VMOVDQU)
	LINE(64, VMOVDQU)
	VZEROUPPER
	RET

// func streamAVX2(dst, src *byte, n int)
TEXT ·streamAVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	XORL BX, BX

	PCALIGN $32

step:
	PREFETCHT0 PREFETCH_AHEAD(SI)(BX*1)
	LINE(0, VMOVNTDQ)
	ADDQ $const_cacheLine, BX
	CMPQ BX, CX
	JNE  step

	VZEROUPPER
	RET

// func fenceStreams()
TEXT ·fenceStreams(SB), NOSPLIT, $0-0
	SFENCE
	RET

#include "proto/image/jpeg_scan.h"

#include "proto/image/jpeg_outline.h"

#include <endian.h>
#include <string.h>

enum { MAX_CODE_BITS = 16, QUICK_BITS = 11, MAX_STEP_BITS = 31, BLOCK_COEFFICIENTS = 64 };
enum { END_OF_BLOCK = 128 }; /* as a number of coefficients, more than any run can reach */

/* A code with the value's bits after it. Zeroed for no such code. */
struct step {
    uint8_t bits, coefficients;
};

struct decoder {
    struct step quick[1 << QUICK_BITS];   /* by the next bits */
    struct step several[1 << QUICK_BITS]; /* for AC: all the codes that lie in those bits, as one */
    uint8_t code_bits[1 << QUICK_BITS];   /* of the code alone */
    struct huffman_table table;
    bool is_dc;
};

struct reader {
    const uint8_t *at, *end; /* at stops on a marker */
    uint64_t bits; /* from the top down; those past the count are the next ones, or zeros */
    int count;     /* negative once more have been taken than there were */
};

static struct step step_of(int symbol, int code_bits, bool is_dc) {
    int coefficients = is_dc ? 1 : symbol ? (symbol >> 4) + 1 : END_OF_BLOCK;
    return (struct step){code_bits + (symbol & 15), coefficients};
}

/* False if the table has more codes than fit, or one of all ones, which padding would match. */
static bool make_decoder(struct huffman_table table, bool is_dc, struct decoder *decoder) {
    memset(decoder->quick, 0, sizeof decoder->quick);
    decoder->table = table;
    decoder->is_dc = is_dc;
    const uint8_t *symbol = table.symbols;
    uint32_t code = 0;
    for (int length = 1; length <= MAX_CODE_BITS; length++, code *= 2) {
        if (code + table.counts[length] >= 1U << length) return false;
        for (int i = 0; i < table.counts[length]; i++, code++, symbol++)
            for (uint32_t rest = 0; length <= QUICK_BITS && rest < 1U << (QUICK_BITS - length);
                 rest++) {
                decoder->quick[code << (QUICK_BITS - length) | rest] =
                    step_of(*symbol, length, is_dc);
                decoder->code_bits[code << (QUICK_BITS - length) | rest] = (uint8_t)length;
            }
    }
    return true;
}

/* Each lookup waits for the one before, so fewer of them is what makes the walk quick. */
static void join_steps(struct decoder *decoder) {
    for (uint32_t bits = 0; bits < 1U << QUICK_BITS; bits++) {
        struct step joined = decoder->quick[bits];
        while (joined.bits && joined.bits < QUICK_BITS &&
               joined.coefficients < BLOCK_COEFFICIENTS) {
            uint32_t rest = bits << joined.bits & ((1U << QUICK_BITS) - 1);
            if (!decoder->quick[rest].bits || decoder->code_bits[rest] > QUICK_BITS - joined.bits)
                break;
            joined.bits += decoder->quick[rest].bits;
            joined.coefficients += decoder->quick[rest].coefficients;
        }
        decoder->several[bits] = joined;
    }
}

static struct step find_long_code(const struct decoder *decoder, uint64_t bits) {
    const uint8_t *symbols = decoder->table.symbols;
    uint32_t first = 0;
    for (int length = 1; length <= MAX_CODE_BITS; length++) {
        uint32_t count = decoder->table.counts[length];
        uint32_t rank = (uint32_t)(bits >> (64 - length)) - first;
        if (rank < count) return step_of(symbols[rank], length, decoder->is_dc);
        symbols += count;
        first = (first + count) * 2;
    }
    return (struct step){0};
}

/* A data byte of 0xFF is followed by a zero. Anything else after one is a marker. It is called at
 * every step, since a branch on the count would be mispredicted. */
static inline void refill(struct reader *reader) {
    const uint64_t ones = UINT64_MAX / 0xFF;
    uint64_t word = UINT64_MAX;
    if (reader->count < 0) return;
    if (reader->end - reader->at >= 8) memcpy(&word, reader->at, 8);
    bool has_ff = (~word - ones) & word & ones << 7;
    if (!has_ff) {
        reader->bits |= be64toh(word) >> reader->count;
        reader->at += (63 - reader->count) / 8U;
        reader->count |= 56;
        return;
    }
    while (reader->count < MAX_STEP_BITS && reader->end - reader->at >= 2 &&
           (reader->at[0] != 0xFF || !reader->at[1])) {
        reader->bits |= (uint64_t)reader->at[0] << (56 - reader->count);
        reader->count += 8;
        reader->at += reader->at[0] == 0xFF ? 2 : 1;
    }
}

/* Returns the coefficients that the next codes stand for, or 0. Several are taken together only if
 * they leave room in the block, since otherwise the later ones may be the next block's. */
static inline int take_step(struct reader *reader, const struct decoder *decoder, int room) {
    refill(reader);
    size_t next = reader->bits >> (64 - QUICK_BITS);
    struct step step = room ? decoder->several[next] : (struct step){0};
    if (!step.bits || step.coefficients % END_OF_BLOCK >= room) {
        step = decoder->quick[next];
        if (!step.bits) step = find_long_code(decoder, reader->bits);
    }
    reader->bits <<= step.bits;
    reader->count -= step.bits;
    return step.coefficients;
}

static inline bool skip_block(struct reader *reader, const struct decoder *dc,
                              const struct decoder *ac) {
    int covered = take_step(reader, dc, 0);
    for (int more = covered; more && covered < BLOCK_COEFFICIENTS; covered += more)
        more = take_step(reader, ac, BLOCK_COEFFICIENTS - covered);
    return (covered == BLOCK_COEFFICIENTS || covered > END_OF_BLOCK) && reader->count >= 0;
}

static bool is_at_marker(const struct reader *reader) {
    return reader->count < 8 && reader->end - reader->at >= 2 && reader->at[0] == 0xFF &&
           reader->at[1];
}

static bool skip_marker(struct reader *reader, int marker) {
    if (!is_at_marker(reader) || reader->at[1] != marker) return false;
    *reader = (struct reader){reader->at + 2, reader->end};
    return true;
}

static bool is_padded_with_ones(const struct reader *reader) {
    return (~reader->bits & ~(UINT64_MAX >> reader->count % 8)) == 0;
}

struct decoders {
    struct decoder made[JPEG_MAX_COMPONENTS][2];
    const struct decoder *of[JPEG_MAX_COMPONENTS]; /* each component's: for DC, and for AC */
};

static bool make_decoders(const struct jpeg_scan *scan, struct decoders *decoders) {
    for (int i = 0; i < scan->component_count; i++) {
        const struct scan_component *own = &scan->components[i];
        struct decoder *made = decoders->made[i];
        bool repeats =
            i > 0 && own->dc.counts == own[-1].dc.counts && own->ac.counts == own[-1].ac.counts;
        decoders->of[i] = repeats ? decoders->of[i - 1] : made;
        if (repeats) continue;
        if (!make_decoder(own->dc, true, &made[0]) || !make_decoder(own->ac, false, &made[1]))
            return false;
        join_steps(&made[1]);
    }
    return true;
}

static bool skip_units(struct reader *place, const struct jpeg_scan *scan,
                       const struct decoders *decoders, uint32_t count) {
    struct reader reader = *place; /* so that it stays in registers */
    for (uint32_t unit = 0; unit < count; unit++)
        for (int i = 0; i < scan->component_count; i++)
            for (int block = 0; block < scan->components[i].blocks; block++)
                if (!skip_block(&reader, &decoders->of[i][0], &decoders->of[i][1])) return false;
    *place = reader;
    return true;
}

/* Takes the next restart interval's units from those that are left. */
static uint32_t take_interval(const struct jpeg_scan *scan, uint32_t *left) {
    uint32_t count =
        scan->restart_units && scan->restart_units < *left ? scan->restart_units : *left;
    *left -= count;
    return count;
}

static int restart_marker(uint32_t interval) {
    return MARKER_FIRST_RESTART + (int)(interval % 8);
}

bool jpeg_scan_is_exact(const struct jpeg_scan *scan) {
    struct decoders decoders;
    if (!make_decoders(scan, &decoders)) return false;
    struct reader reader = {scan->data, scan->data + scan->bytes};
    for (uint32_t left = scan->units, interval = 0; left; interval++)
        if (!skip_units(&reader, scan, &decoders, take_interval(scan, &left)) ||
            (left && !skip_marker(&reader, restart_marker(interval))))
            return false;
    if (scan->has_trailer) return is_padded_with_ones(&reader);
    return skip_marker(&reader, MARKER_END) && reader.at == reader.end;
}

/* True if whole units, and their padding, are all that lies before the next marker. */
static bool skip_surplus(struct reader *reader, const struct jpeg_scan *scan,
                         const struct decoders *decoders) {
    /* A lone channel's units are so short that 1 in 100 runs of noise would pass for some. */
    if (scan->component_count == 1 && is_padded_with_ones(reader)) return false;
    while (!is_at_marker(reader) || !is_padded_with_ones(reader))
        if (!skip_units(reader, scan, decoders, 1)) return false;
    return true;
}

bool jpeg_scan_is_out_of_step(const struct jpeg_scan *scan) {
    struct decoders decoders;
    if (!make_decoders(scan, &decoders)) return false;
    struct reader reader = {scan->data, scan->data + scan->bytes};
    bool has_surplus = false;
    for (uint32_t left = scan->units, interval = 0; left; interval++) {
        if (!skip_units(&reader, scan, &decoders, take_interval(scan, &left))) return true;
        if (!is_at_marker(&reader)) {
            if (!skip_surplus(&reader, scan, &decoders)) return false;
            has_surplus = true;
        }
        if (left && !skip_marker(&reader, restart_marker(interval))) return false;
    }
    return has_surplus;
}

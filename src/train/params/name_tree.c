/* A set's names as a crit-bit tree, which finds a name, and lists those with a given start, without looking at others.
 * Each fork tests the first bit in which the names below it differ. A link is 2 * i for the name of member i, and
 * 2 * i + 1 for its fork. */
#include "train/params/set.h"

#include <limits.h>
#include <string.h>

static int link_to_name(int index) { return 2 * index; }
static int link_to_fork(int index) { return 2 * index + 1; }
static bool is_fork(int link) { return link % 2 == 1; }
static int member_at(int link) { return link / 2; }
static name_fork *fork_at(const gt_params *set, int link) { return &set->members[member_at(link)].fork; }

/* Bits count from the highest of the first byte, and are 0 past the end. */
static int bit_of(const char *text, size_t length, int bit) {
    const size_t byte = (size_t)bit / CHAR_BIT;
    return byte < length ? ((unsigned char)text[byte] >> (CHAR_BIT - 1 - bit % CHAR_BIT)) & 1 : 0;
}

/* The member that the text's bits lead to. If some names start with the text, it is the first of them. */
static int descend(const gt_params *set, int link, const char *text, size_t length) {
    while (is_fork(link)) {
        const name_fork *fork = fork_at(set, link);
        link = fork->child[bit_of(text, length, fork->bit)];
    }
    return member_at(link);
}

int gt__first_with_start(const gt_params *set, const char *start, size_t length) {
    if (set->count == 0) return NO_MEMBER;
    const int index = descend(set, set->root, start, length);
    return strncmp(name_of(&set->members[index]), start, length) == 0 ? index : NO_MEMBER;
}

int gt__find_member(const gt_params *set, const char *name) {
    return gt__first_with_start(set, name, strlen(name) + 1);
}

int gt__next_by_name(const gt_params *set, int index) {
    const char *name = name_of(&set->members[index]);
    const size_t length = strlen(name);
    const name_fork *last_left_turn = NULL;
    for (int link = set->root; is_fork(link);) {
        const name_fork *fork = fork_at(set, link);
        const int side = bit_of(name, length, fork->bit);
        if (side == 0) last_left_turn = fork;
        link = fork->child[side];
    }
    return last_left_turn ? descend(set, last_left_turn->child[1], "", 0) : NO_MEMBER;
}

static int first_different_bit(const char *a, const char *b) {
    size_t byte = 0;
    while (a[byte] == b[byte]) {
        INVARIANT(a[byte] != '\0');
        byte++;
    }
    int bit = (int)byte * CHAR_BIT;
    while (bit_of(a, byte + 1, bit) == bit_of(b, byte + 1, bit)) {
        bit++;
    }
    return bit;
}

/* The link on the name's way at which a fork for `bit` belongs. */
static int *place_for(gt_params *set, const char *name, size_t length, int bit) {
    int *link = &set->root;
    while (is_fork(*link) && fork_at(set, *link)->bit < bit) {
        name_fork *fork = fork_at(set, *link);
        link = &fork->child[bit_of(name, length, fork->bit)];
    }
    return link;
}

void gt__link_name(gt_params *set) {
    if (set->count == 0) {
        set->root = link_to_name(0);
        return;
    }
    member *m = &set->members[set->count];
    const char *name = name_of(m);
    const size_t length = strlen(name);
    const member *nearest = &set->members[descend(set, set->root, name, length)];
    m->fork.bit = first_different_bit(name, name_of(nearest));
    int *place = place_for(set, name, length, m->fork.bit);
    const int side = bit_of(name, length, m->fork.bit);
    m->fork.child[side] = link_to_name(set->count);
    m->fork.child[1 - side] = *place;
    *place = link_to_fork(set->count);
}

void gt__unlink_name(gt_params *set) {
    if (set->count == 0) return;
    const member *m = &set->members[set->count];
    const char *name = name_of(m);
    const size_t length = strlen(name);
    int *place = place_for(set, name, length, m->fork.bit);
    INVARIANT(*place == link_to_fork(set->count));
    *place = m->fork.child[1 - bit_of(name, length, m->fork.bit)];
}

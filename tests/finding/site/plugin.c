/* Built twice, with frames of different sizes around the same instructions. */
void call_back(void (*function)(void));

void call_back(void (*function)(void))
{
    char room[FRAME_SIZE];
    function();
    __asm__ volatile("" ::"r"(room) : "memory");
}

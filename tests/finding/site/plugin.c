/* Built under several names, with frames of equal or different sizes. */
void call_back(void (*function)(void));

void call_back(void (*function)(void))
{
    char room[FRAME_SIZE];
    function();
    __asm__ volatile("" ::"r"(room) : "memory");
}
